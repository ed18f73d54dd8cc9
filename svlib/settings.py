"""What every method in a run shares, and the presets that size it from a test to the paper's."""

from dataclasses import dataclass, fields, replace

from torch import nn

from svlib.models import MODELS, Model
from svlib.runtime.checks import check_count, check_fraction, check_name, check_positive
from svlib.runtime.pretrained import is_timm

FOR_PHOTOGRAPHS = "resnet18.a1_in1k"  # or any other of timm's names
OWN_MODELS = {"clothing1m": "resnet18", "own folder": FOR_PHOTOGRAPHS}  # whatever the preset


@dataclass(frozen=True)
class Settings:
    """The defaults are the `quick` preset. Pass any field to `train` to override it.

    A new field's default must do what runs did without it: stored runs are taken to have had it.
    """

    model: Model = "small-cnn"
    epochs: int = 24
    batch_size: int = 128
    train_size: int | None = None  # train on a subset
    test_size: int | None = None
    optimizer: str = "adam"  # or "muon", or "sgd" with momentum 0.9 and weight decay 5e-4
    lr: float = 0.002
    schedule: str = "linear"  # or "falling", "cyclic" or "constant"
    cycle: int = 4  # epochs in a cycle of the learning rate
    shift: int = 2  # augmentation: move each image by up to this many pixels
    flip: bool = True  # augmentation: mirror colour images. Grey ones may be digits: never those
    alternate: bool = False  # mirror each image in every other epoch, and not by chance
    distort: bool = False  # augmentation: tint colour images, and hide a patch of each
    smoothing: float = 0.0  # this share of each target is spread evenly over the classes
    mixed_precision: bool = True  # only where the hardware has it
    window: int = 4  # the paper's C
    ramp: int = 4  # its T
    noise_rate: float | None = None  # its tau; by default, the data's true rate
    extra_pass: bool = False  # Eq. 3's losses from a pass after the epoch, not those seen in it
    tolerance: float | None = None  # stop ACES's EM there, from k-means, instead of converging

    def __post_init__(self) -> None:
        if not callable(self.model) and not is_timm(self.model):
            check_name("model", self.model, [*MODELS, FOR_PHOTOGRAPHS])
        check_name("optimizer", self.optimizer, ["adam", "muon", "sgd"])
        check_name("schedule", self.schedule, ["linear", "falling", "cyclic", "constant"])
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if field.type in (int, int | None):
                check_count(name, value, least=0 if name in ("shift", "window") else 1)
            elif field.type is bool and not isinstance(value, bool):
                raise ValueError(f"{name} must be True or False, not {value!r}.")
            elif name in ("noise_rate", "smoothing"):
                check_fraction(name, value)
            elif field.type in (float, float | None):
                check_positive(name, value)

    def learning_rate(self, epoch: int, epochs: int) -> float:
        """The rate for epoch 1, 2, ... of `epochs`."""
        if self.schedule == "cyclic":
            return sawtooth(epoch, self.cycle, self.lr, min(self.lr, 0.001))
        if self.schedule == "linear":  # level for 40% of the run, then falling towards 0
            return self.lr * min(1, (epochs - epoch + 1) / (0.6 * epochs))
        if self.schedule == "falling":  # the middle of each epoch, on a straight line down to 0
            return self.lr * (epochs - epoch + 0.5) / epochs
        return self.lr

    def plain(self) -> dict[str, object]:
        """Text and numbers only, to store and compare."""
        model = self.model
        if not isinstance(model, str):
            model = repr(model) if isinstance(model, nn.Module) else "a function's own model"
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"model": model}


def sawtooth(epoch: int, cycle: int, high: float, low: float) -> float:
    """`high` in the first epoch of each cycle, falling linearly to `low` in its last."""
    return high + (low - high) * ((epoch - 1) % cycle) / max(cycle - 1, 1)


_MUON = Settings(batch_size=500, optimizer="muon", lr=0.01, schedule="falling")
_FAST = replace(_MUON, alternate=True, smoothing=0.2)
_BARE = replace(_MUON, shift=0, flip=False)  # as in the paper, so that the network memorises
PRESETS = {
    "smoke": Settings(epochs=4, train_size=512, test_size=256, window=2, ramp=2, cycle=2),
    "quick": Settings(),
    "subset": Settings(epochs=30, train_size=10_000, test_size=2_500, cycle=3),
    "laptop": replace(_FAST, model="fast-cnn", epochs=14, window=2, ramp=2, cycle=2),
    "best": replace(_FAST, model="fast-cnn-wide", epochs=40, shift=4, distort=True),
    "trial": replace(_BARE, model="fast-cnn-narrow", epochs=12, window=2, ramp=2, cycle=2),
    "gpu": Settings(model="cnn9", epochs=60, lr=0.001, shift=4, window=6, ramp=6, cycle=6),
    "paper": Settings(
        model="cnn9",
        epochs=200,
        lr=0.1,
        schedule="cyclic",
        cycle=10,
        shift=0,
        flip=False,
        window=10,
        ramp=10,
        extra_pass=True,
    ),
}


def resolve(preset: str, dataset: str = "", model: Model | None = None) -> Settings:
    """The preset's settings for this dataset, and for `model` if that replaces its own."""
    check_name("preset", preset, PRESETS)
    settings = PRESETS[preset]
    if model is None:
        model = OWN_MODELS.get(dataset, settings.model)
    if settings.optimizer == "muon" and not (isinstance(model, str) and "fast-cnn" in model):
        # Steps this large suit no other network, and would wipe out pretrained weights.
        usual = Settings()
        settings = replace(settings, optimizer="adam", lr=usual.lr, batch_size=usual.batch_size)
    if is_timm(model):  # fine-tune it, in few and small steps
        settings = replace(settings, epochs=min(settings.epochs, 10), lr=3e-5, batch_size=32)
    return replace(settings, model=model)
