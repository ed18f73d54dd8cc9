"""O2U-Net, the paper's competitor that ranks the samples once, and then retrains."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from svlib.data.batches import Batch
from svlib.methods.selecting import Selecting
from svlib.runtime.checks import check_count
from svlib.selectors import Selector, selected_mean, smallest
from svlib.settings import Settings, sawtooth

if TYPE_CHECKING:
    from svlib.trainer import Run


class Recorder(Selector):
    """Keeps everything, but holds the losses and the rate that O2U-Net will drop by."""

    needs_noise_rate = True


def stages(settings: Settings) -> tuple[int, int]:
    """The last epoch of pre-training, and of ranking. Retraining has the run's second half."""
    return settings.epochs // 5, settings.epochs // 2


class O2UNet(Selecting):
    """Huang et al. (2019): pre-train, rank samples under a cyclic rate, drop the worst, retrain."""

    selector = Recorder
    takes_selector = False
    weights: dict[str, Tensor]  # as pre-training left them
    total: Tensor  # each sample's losses while ranking, less each epoch's mean
    keep: Tensor | None = None

    def __init__(self, o2u_batch_size: int = 128) -> None:
        check_count("o2u_batch_size", o2u_batch_size)
        self.o2u_batch_size = o2u_batch_size  # while ranking

    @classmethod
    def preset_options(cls, preset: str, dataset: str) -> dict[str, object]:
        return {"o2u_batch_size": 16} if preset == "paper" else {}

    def start(self, run: "Run") -> None:
        check_count("O2U-Net's epochs", run.settings.epochs, 2)  # one to rank, and one to retrain
        check_count("o2u_batch_size", self.o2u_batch_size, run.loader.least)
        super().start(run)

    def schedule(self, settings: Settings, epoch: int) -> tuple[float, int]:
        pretrained, ranked = stages(settings)
        if epoch <= pretrained:
            return settings.learning_rate(1, settings.epochs), settings.batch_size
        if epoch <= ranked:
            return sawtooth(epoch - pretrained, settings.cycle, 0.01, 0.001), self.o2u_batch_size
        return settings.learning_rate(epoch - ranked, settings.epochs - ranked), settings.batch_size

    def start_epoch(self, run: "Run", epoch: int) -> None:
        (pretrained, ranked), (recorder,) = stages(run.settings), self.selectors
        if epoch == pretrained + 1:
            self.weights = {name: w.clone() for name, w in run.engine.modules.state_dict().items()}
            self.total = torch.zeros(recorder.num_samples)
        elif pretrained < epoch <= ranked + 1:
            self.total += (recorder.losses - recorder.losses.mean()).to(self.total.device)
        if epoch == ranked + 1:
            self.keep = smallest(self.total, (1 - recorder.noise_rate) * recorder.num_samples)
            run.engine.modules.load_state_dict(self.weights)
            del self.weights

    def loss(self, batch: Batch, *nets: nn.Module) -> Tensor:
        (losses,) = self.losses([nets[0](batch.inputs())], batch.labels)
        everything = self.selectors[0].select(losses, batch.indices)
        batch.kept = everything if self.keep is None else self.keep[batch.indices]
        return selected_mean(losses, batch.kept)
