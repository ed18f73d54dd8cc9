"""O2U-Net, the paper's competitor that ranks the samples once, and then retrains."""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from svlib.data.batches import Batch
from svlib.methods.base import falling_rate
from svlib.methods.selecting import Selecting
from svlib.runtime.checks import check_count, check_positive
from svlib.runtime.pretrained import is_timm
from svlib.selectors import Selector, smallest
from svlib.settings import Settings, sawtooth

if TYPE_CHECKING:
    from svlib.trainer import Run


class Recorder(Selector):
    """Keeps everything, but holds the losses and the rate that O2U-Net will drop by."""

    needs_noise_rate = True


def stages(settings: Settings) -> tuple[int, int]:
    """The last epoch of pre-training, and of ranking. Retraining then has a whole run."""
    return settings.epochs // 5, settings.epochs // 2


class O2UNet(Selecting):
    """Huang et al. (2019): pre-train, rank samples under a cyclic rate, drop the worst, retrain."""

    selector = Recorder
    takes_selector = False
    version = 2
    weights: dict[str, Tensor]  # as pre-training left them
    total: Tensor  # each sample's losses while ranking, less each epoch's mean
    keep: Tensor | None = None

    def __init__(self, o2u_batch_size: int = 128, o2u_lr: float | None = None) -> None:
        check_count("o2u_batch_size", o2u_batch_size)
        if o2u_lr is not None:
            check_positive("o2u_lr", o2u_lr)
        self.o2u_batch_size = o2u_batch_size  # while ranking
        self.o2u_lr = o2u_lr  # where each cycle starts

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        return {"o2u_batch_size": 16} if preset == "paper" else {}

    def start(self, run: "Run") -> None:
        check_count("O2U-Net's epochs", run.settings.epochs, 2)  # or none would rank
        check_count("o2u_batch_size", self.o2u_batch_size, run.loader.least)
        super().start(run)

    def extra_epochs(self, settings: Settings) -> int:
        return stages(settings)[1]

    def schedule(self, settings: Settings, epoch: int) -> tuple[float, int]:
        pretrained, ranked = stages(settings)
        # Its paper's rate, unless that would wipe out pretrained weights.
        high = self.o2u_lr or (settings.lr if is_timm(settings.model) else 0.01)
        if epoch <= pretrained:  # these weights are kept, and too high a rate would harm them
            gentle = replace(settings, lr=min(high, settings.lr))
            return falling_rate(gentle, epoch, pretrained), settings.batch_size
        if epoch <= ranked:
            rate = sawtooth(epoch - pretrained, settings.cycle, high, high / 10)
            return rate, self.o2u_batch_size
        return super().schedule(settings, epoch)

    def start_epoch(self, run: "Run", epoch: int) -> None:
        (pretrained, ranked), (recorder,) = stages(run.settings), self.selectors
        if epoch == pretrained + 1:
            self.weights = {name: w.clone() for name, w in run.engine.modules.state_dict().items()}
            self.total = torch.zeros(recorder.num_samples)
        elif pretrained < epoch <= ranked + 1:
            self.total += (recorder.losses - recorder.losses.mean()).to(self.total.device)
        if epoch == ranked + 1:
            count = (1 - recorder.noise_rate) * recorder.num_samples
            self.keep = smallest(self.total, max(count, run.loader.least))
            run.engine.modules.load_state_dict(self.weights)
            run.engine.reset_optimizer(run.settings)
            del self.weights

    def drawn_samples(self) -> Tensor | None:
        return self.keep

    def loss(self, batch: Batch, *nets: nn.Module) -> Tensor:
        (losses,) = self.losses([nets[0](batch.inputs())], batch.labels)
        if self.keep is None:
            self.selectors[0].select(losses, batch.indices)
        return losses.mean()

    def end_epoch(self, run: "Run", epoch: int) -> dict[str, float]:
        return super().end_epoch(run, epoch) if self.keep is None else {}
