"""Images that stay on disk and are decoded a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from joblib import cpu_count
from PIL import Image, ImageOps


def read_image(path: str | Path, side: int) -> np.ndarray:
    """Any photograph as upright RGB uint8, resized to `side` x `side`."""
    with Image.open(path) as file:
        file.draft("RGB", (side, side))  # a JPEG decodes far faster at 1/2, 1/4 or 1/8 size
        ImageOps.exif_transpose(file, in_place=True)
        image: Image.Image = file
        if image.mode.startswith("I;16"):  # convert() would clip 16-bit grey to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class ImageFiles:
    """Stands in for an array of images, each resized to `side` and cut to its middle `crop`."""

    root: Path
    paths: np.ndarray
    side: int = 256
    crop: int = 224

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: np.ndarray | slice) -> "ImageFiles":
        return replace(self, paths=self.paths[rows])

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), self.crop, self.crop, 3)

    def read(self, row: int) -> np.ndarray:
        margin = (self.side - self.crop) // 2
        middle = slice(margin, margin + self.crop)
        return read_image(self.root / self.paths[row], self.side)[middle, middle]

    def stream(self, batches: Iterable[Sequence[int]]) -> Iterator[np.ndarray]:
        """Yield each batch while threads decode the next. Pillow releases the GIL as it works."""
        with ThreadPoolExecutor(cpu_count()) as pool:
            pending = None
            for rows in batches:
                ready, pending = pending, pool.map(self.read, rows)
                if ready is not None:
                    yield np.stack(list(ready))
            if pending is not None:
                yield np.stack(list(pending))
