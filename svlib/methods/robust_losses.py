"""Methods that drop no sample, but change the loss so that a wrong label does less harm."""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from svlib.data.batches import Batch
from svlib.methods.base import Method, share_of_run
from svlib.runtime.checks import check_count, check_fraction, check_positive, check_weight
from svlib.settings import Settings

if TYPE_CHECKING:
    from svlib.trainer import Run


class GCE(Method):
    """Zhang and Sabuncu (2018): (1 - p^q) / q, from cross-entropy near q = 0 to MAE at q = 1."""

    def __init__(self, gce_q: float = 0.7) -> None:
        check_positive("gce_q", gce_q)
        check_fraction("gce_q", gce_q)
        self.gce_q = gce_q

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        if preset == "trial":  # at 0.7 it memorises there, and learns pair noise on digits
            return {"gce_q": 0.95}
        return {"gce_q": 0.9} if (preset, dataset) == ("quick", "mnist") else {}

    def loss(self, batch: Batch, net: nn.Module) -> Tensor:
        log_p = -F.cross_entropy(net(batch.inputs()), batch.labels, reduction="none")
        p_to_the_q = (self.gce_q * log_p).exp()  # p ** q has no finite gradient at p = 0
        return ((1 - p_to_the_q) / self.gce_q).mean()


class Forward(Method):
    """Patrini et al. (2017): estimate T with a plain network, then fit pT to the given labels."""

    transition: Tensor  # T[true, given]

    def __init__(
        self,
        forward_warm_up: float = 0.1,
        forward_quantile: float | None = None,
        forward_anchors: int = 20,
    ) -> None:
        check_fraction("forward_warm_up", forward_warm_up)
        if forward_quantile is not None:
            check_fraction("forward_quantile", forward_quantile)
        check_count("forward_anchors", forward_anchors)
        self.forward_warm_up = forward_warm_up  # the plain stage's length, as a share of the run's
        self.forward_quantile = forward_quantile
        self.forward_anchors = forward_anchors

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        papers = {"forward_quantile": 1.0 if dataset == "cifar100" else 0.97, "forward_anchors": 1}
        return dict(papers) if preset == "paper" else {}

    def extra_epochs(self, settings: Settings) -> int:
        return share_of_run(self.forward_warm_up, settings)

    def start(self, run: "Run") -> None:
        self.transition = torch.eye(run.data.num_classes)  # which corrects nothing

    def start_epoch(self, run: "Run", epoch: int) -> None:
        if epoch == self.extra_epochs(run.settings) + 1:
            self.transition = self.estimate(run.logits(run.nets[0]).softmax(1))
            run.engine.reset_optimizer(run.settings)

    def estimate(self, p: Tensor) -> Tensor:
        """Row i is the prediction for samples that are surely of class i: its anchors."""
        count, classes = p.shape
        quantile = self.forward_quantile
        if quantile is None:  # the paper's 0.97 for ten classes, and as far into a class for others
            quantile = 1 - 0.3 / classes
        first = round((1 - quantile) * (count - 1))
        anchors = min(self.forward_anchors, max(count // (4 * classes), 1))  # within a small class
        surest = p.argsort(dim=0, descending=True, stable=True)
        return p[surest[first : first + anchors]].mean(0)

    def loss(self, batch: Batch, net: nn.Module) -> Tensor:
        given = net(batch.inputs()).softmax(1) @ self.transition  # the chance of each given label
        log_given = given.clamp(min=1e-30).log()
        return F.cross_entropy(log_given, batch.labels, label_smoothing=batch.settings.smoothing)


class ELR(Method):
    """Liu et al. (2020): a reward for agreeing with what the network said before it memorised."""

    targets: Tensor  # a moving average of each sample's predictions

    def __init__(self, elr_beta: float = 0.7, elr_lambda: float = 3.0) -> None:
        check_fraction("elr_beta", elr_beta)
        check_weight("elr_lambda", elr_lambda)
        self.elr_beta, self.elr_lambda = elr_beta, elr_lambda

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        if preset == "paper" and dataset == "cifar100":
            return {"elr_beta": 0.9, "elr_lambda": 7.0}
        return {"elr_lambda": 12.0} if preset == "trial" else {}  # at 3 it memorises there

    def start(self, run: "Run") -> None:
        self.targets = torch.zeros(len(run.data.y_train), run.data.num_classes)

    def loss(self, batch: Batch, net: nn.Module) -> Tensor:
        logits = net(batch.inputs())
        p = logits.softmax(1).clamp(1e-4, 1 - 1e-4)  # so that the logarithm stays finite
        targets = F.normalize(p.detach(), p=1).lerp(self.targets[batch.indices], self.elr_beta)
        self.targets[batch.indices] = targets
        fit = F.cross_entropy(logits, batch.labels, label_smoothing=batch.settings.smoothing)
        return fit + self.elr_lambda * (1 - (targets * p).sum(1)).log().mean()
