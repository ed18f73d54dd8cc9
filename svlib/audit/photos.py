"""Folders, files, arrays and Datasets of images, turned into a pretrained network's features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import torch
from joblib import cpu_count
from PIL import Image

from svlib.audit.labels import as_array
from svlib.data.images import list_folder, read_image, to_bytes, value_range
from svlib.runtime.device import autocast, pick_device
from svlib.runtime.pretrained import Pretrained
from svlib.runtime.progress import progress_bar

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
BATCH = 32


class Pictures:
    """Images, paths of images, or (image, label) pairs, read one at a time."""

    def __init__(self, items: Any) -> None:
        self.items, self.index = items, pd.RangeIndex(len(items), name="row")
        self.on_disk = isinstance(split_item(self.items[0])[0], str | Path)
        self.labels, self.shapes, self.marks, sample = [], set(), [], []
        self.unreadable: dict[str, str] = {}
        self.attrs: dict[str, dict[str, str]] = {}  # as a DataFrame has
        for row in self.index:
            image, label = split_item(self.items[row])
            self.labels.append(label)
            if self.on_disk:
                self.marks.append(crc32(bytes(Path(image))))
                continue
            self.shapes.add((image := _channels_last(image, row)).shape)
            # A Dataset may augment its images, so they can't tell one Dataset from another.
            steady = not isinstance(items, torch.utils.data.Dataset)
            self.marks.append(crc32(image.tobytes() if steady else str(label).encode()))
            if row % (len(items) // 100 + 1) == 0:
                sample.append(image.flat[:: image.size // 10_007 + 1])
        # Pixels come as 0 to 255, 0 to 1, or normalised: one scale for all keeps them comparable.
        self.range = value_range(np.concatenate(sample)) if sample else (0.0, 255.0)

    def pixels(self, row: int) -> np.ndarray:
        return to_bytes(_channels_last(split_item(self.items[row])[0], row), *self.range)

    def read(self, row: int, side: int) -> np.ndarray:
        if not self.on_disk:
            pixels = self.pixels(row)
            image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
            return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC))
        try:
            return read_image(split_item(self.items[row])[0], side)
        except Exception as error:  # Pillow's decoders raise many kinds
            self.unreadable[self.index[row]] = f"{type(error).__name__}: {error}"
            return np.zeros((side, side, 3), np.uint8)


class Folder(Pictures):
    """A folder for each class. Images that lie beside those folders have no label."""

    def __init__(self, root: str | Path) -> None:
        labels, left_out = list_folder(root := Path(root).expanduser())
        super().__init__([(f"{root}/{name}", label) for name, label in labels.items()])
        self.index = pd.Index(list(labels), name="file", dtype=object)
        self.attrs, self.marks = {"left_out": left_out}, []  # the files' names tell them apart


def split_item(item: object) -> tuple[Any, object]:
    """A Dataset gives (sample, label); an array gives the sample alone."""
    if isinstance(item, dict):
        raise ValueError(f"Pass (sample, label) pairs or a DataFrame, not dicts of {list(item)}.")
    return (item[0], (*item, None)[1]) if isinstance(item, tuple) else (item, None)


def _channels_last(image: object, row: int) -> np.ndarray:
    if isinstance(image, Image.Image) and image.mode not in ("L", "I", "I;16", "F"):
        image = image.convert("RGB")
    pixels = np.atleast_3d(as_array(image))
    if pixels.shape[-1] > 4 or pixels.shape[0] in (1, 3) and pixels.shape[-1] in (2, 4):
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim != 3 or pixels.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"Image {row} has sides {sorted(pixels.shape)}, but an image has a height, a width "
            "and 1, 3 or 4 channels. Pass other data as a matrix with a row for each sample."
        )
    if not np.isfinite(pixels).all():
        raise ValueError(f"Image {row} holds infinite or missing (NaN) values.")
    return pixels[..., :3]


def read_all(images: Pictures, rows: Sequence[int], side: int) -> np.ndarray:
    # Pillow decodes in parallel, but a user's Dataset may not be safe in threads.
    with ThreadPoolExecutor(min(cpu_count(), 8) if images.on_disk else 1) as pool:
        return np.stack(list(pool.map(lambda row: images.read(row, side), rows)))


def embed(images: Pictures, backbone: str = BACKBONE, progress: bool = True) -> np.ndarray:
    device, rows = pick_device(), range(len(images.index))
    model = Pretrained(backbone).eval().to(device)
    with progress_bar("Reading images", len(rows), "image", progress) as bar:
        for start in rows[::BATCH]:
            pixels = torch.from_numpy(read_all(images, rows[start : start + BATCH], model.side))
            with torch.inference_mode(), autocast(device):
                batch = model(pixels.to(device).permute(0, 3, 1, 2) / 255)
            if start == 0:  # one block, since many small ones would fragment the heap
                features = np.empty((len(rows), batch.shape[1]), np.float32)
            features[start : start + BATCH] = batch.float().cpu().numpy()
            bar.advance(len(batch))
    return features
