"""Images that stay on disk and are decoded a batch at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from io import BufferedReader
from pathlib import Path
from threading import Lock

import numpy as np
from joblib import cpu_count
from PIL import Image, ImageOps

IMAGE_NAME = re.compile(r"(?i)\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|p[gp]m|png|tiff?|webp)$")
SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(["val", "valid", "validation"], "val")
SPLITS |= {"training": "train", "testing": "test"}
_PIXEL_LIMIT = Lock()  # Pillow has one limit for all threads


def list_folder(root: Path) -> tuple[dict[str, str | None], dict[str, str]]:
    """Each image's path under `root` with its class, and the other files with why they are out."""
    if not root.exists():
        raise FileNotFoundError(f"There is no file or folder at {root.absolute()}.")
    files = [path.relative_to(root) for path in _walk(root, [])]
    others = {f"file {f.as_posix()}": "no image" for f in files if not IMAGE_NAME.search(f.name)}
    images = [file.parts for file in files if IMAGE_NAME.search(file.name)]
    if not images:
        raise ValueError(f"The folder {root} is empty of images. It needs a folder for each class.")
    # The classes may lie a level down: in train/ and val/, or in the one folder of an archive.
    tops = {parts[0].lower() for parts in images if len(parts) > 1}
    depth = int(len(tops & set(SPLITS)) > 1 or len(tops) == 1)
    return {"/".join(p): p[depth] if len(p) > depth + 1 else None for p in images}, others


def _walk(folder: Path, above: list[Path]) -> Iterator[Path]:
    """Links are followed, unless they lead in a circle."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX", "Thumbs.db", "desktop.ini")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in (trail := [*above, folder.resolve()]):
            yield from _walk(path, trail)


def value_range(pixels: np.ndarray) -> tuple[float, float]:
    """Black and white: those of a usual scale if the pixels span enough of it, or their own."""
    values = np.unique(pixels[np.isfinite(pixels)]).astype(float)
    low, high = values[len(values) // 4], values[-len(values) // 4]
    if reach := 100 * (high - low):  # further out lie codes for "no data", such as -9999
        values = values[(low - reach <= values) & (values <= high + reach)]
    low, high = values[0], values[-1]
    scales = [top for top in (1, 255, 4095, 65535) if 0 <= low < high - top / 16 and high <= top]
    return (0, scales[0]) if scales else (low, high)


def to_bytes(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    scaled = np.nan_to_num((pixels.astype(float) - low) * (255 / (high - low or 1)))
    return scaled.round().clip(0, 255).astype(np.uint8)


def _open(stream: BufferedReader) -> Image.Image:
    """Pillow refuses a photograph of 200 megapixels, though we never decode a JPEG at that size."""
    with _PIXEL_LIMIT:
        if (limit := Image.MAX_IMAGE_PIXELS) and stream.peek(2)[:2] == b"\xff\xd8":
            Image.MAX_IMAGE_PIXELS = 8 * limit
        try:
            return Image.open(stream)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def read_image(path: str | Path, side: int) -> np.ndarray:
    """Any photograph as upright RGB uint8, resized to `side` x `side`."""
    if Path(path).suffix.lower() in (".heic", ".heif"):
        import_module("pi_heif").register_heif_opener()
    with open(path, "rb") as stream:
        file = _open(stream)
        file.draft("RGB", (side, side))  # a JPEG decodes far faster at 1/2, 1/4 or 1/8 size
        ImageOps.exif_transpose(file, in_place=True)
        image: Image.Image = file
        if image.mode[0] in "IF":  # convert() would clip deep grey to black or white
            pixels = np.asarray(image)
            image = Image.fromarray(to_bytes(pixels, *value_range(pixels)))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR))


def why_unreadable(path: Path) -> str:
    try:
        read_image(path, 1)
    except Exception as error:  # Pillow's decoders raise many kinds
        return f"{type(error).__name__}: {error}"
    return ""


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
