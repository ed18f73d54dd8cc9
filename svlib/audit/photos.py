"""Folders, arrays and Datasets of images, turned into a pretrained network's features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from joblib import cpu_count
from PIL import Image
from tqdm import tqdm

from svlib.audit.labels import as_array
from svlib.data.images import read_image
from svlib.runtime.device import autocast, pick_device

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
DINO_SIDE = 168  # its own 518 pixels would cost fifteen times as much
SUFFIXES = ".avif .bmp .gif .heic .heif .jfif .jp2 .jpeg .jpg .pgm .png .ppm .tif .tiff .webp"
BATCH = 32


class Folder:
    """A folder for each class. Images that lie beside those folders have no label."""

    def __init__(self, root: str | Path) -> None:
        self.root, suffixes = Path(root).expanduser(), SUFFIXES.split()
        paths = (path for top in self.root.iterdir() for path in [top, *top.rglob("*")])
        files = sorted(
            path.relative_to(self.root).parts
            for path in paths
            if path.suffix.lower() in suffixes and not path.is_dir()
        )
        files = [f for f in files if not any(part.startswith((".", "__MACOSX")) for part in f)]
        if not files:
            raise ValueError(
                f"The folder {root} is empty of images. It needs a folder for each class, "
                f"holding any of: {SUFFIXES}."
            )
        self.index = pd.Index(["/".join(parts) for parts in files], name="file", dtype=object)
        self.labels = [parts[0] if len(parts) > 1 else None for parts in files]
        self.unreadable: dict[str, str] = {}

    def read(self, row: int, side: int) -> np.ndarray:
        try:
            return read_image(self.root / self.index[row], side)
        except Exception as error:  # Pillow's decoders raise many kinds
            self.unreadable[self.index[row]] = f"{type(error).__name__}: {error}"
            return np.zeros((side, side, 3), np.uint8)


class Pictures:
    """An array or list of images, or a Dataset of (image, label), read one image at a time."""

    def __init__(self, items: Any) -> None:
        self.items, self.index = items, pd.RangeIndex(len(items), name="row")
        self.labels, self.shapes, low, high = [], set(), 0.0, 0.0
        self.unreadable: dict[str, str] = {}
        for row in self.index:
            image, label = self._item(row)
            if not np.isfinite(image).all():
                raise ValueError(f"Image {row} holds infinite or missing (NaN) values.")
            low, high = min(low, float(image.min())), max(high, float(image.max()))
            self.labels.append(label)
            self.shapes.add(image.shape)
        # Pixels come as 0 to 255, 0 to 1, or normalised: one scale for all keeps them comparable.
        self.low, self.span = low, 255 if image.dtype == np.uint8 and high > 1 else high - low or 1

    def _item(self, row: int) -> tuple[np.ndarray, Any]:
        image, label = split_item(self.items[row])
        if isinstance(image, Image.Image) and image.mode not in ("L", "I", "I;16", "F"):
            image = image.convert("RGB")
        image = np.atleast_3d(as_array(image))
        if image.shape[-1] > 4 or image.shape[0] in (1, 3) and image.shape[-1] in (2, 4):
            image = np.moveaxis(image, 0, -1)
        if image.ndim != 3 or image.shape[-1] not in (1, 3, 4):
            raise ValueError(
                f"Image {row} has sides {sorted(image.shape)}, but an image has a height, a width "
                "and 1, 3 or 4 channels. Pass other data as a matrix with a row for each sample."
            )
        return image[..., :3], label

    def pixels(self, row: int) -> np.ndarray:
        scaled = (self._item(row)[0].astype(float) - self.low) * (255 / self.span)
        return scaled.round().clip(0, 255).astype(np.uint8)

    def read(self, row: int, side: int) -> np.ndarray:
        pixels = self.pixels(row)
        image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).convert("RGB")
        return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))


def split_item(item: Any) -> tuple[Any, Any]:
    """A Dataset gives (sample, label); an array gives the sample alone."""
    if isinstance(item, dict):
        raise ValueError(f"A Dataset must give (sample, label) pairs, not a dict of {list(item)}.")
    paired = isinstance(item, tuple) and len(item) > 1
    return item[:2] if paired else (item[0] if isinstance(item, tuple) else item, None)


def read_all(images: Folder | Pictures, rows: Sequence[int], side: int) -> np.ndarray:
    # Pillow decodes in parallel, but a user's Dataset may not be safe in threads.
    with ThreadPoolExecutor(min(cpu_count(), 8) if isinstance(images, Folder) else 1) as pool:
        return np.stack(list(pool.map(lambda row: images.read(row, side), rows)))


def load_backbone(name: str) -> tuple[Any, int]:
    """The pretrained network without its head, and the side of the images that it takes."""
    import timm

    small: dict[str, Any] = {"img_size": DINO_SIDE} if "dinov2" in name else {}
    try:
        model: Any = timm.create_model(name, pretrained=True, num_classes=0, **small)
    except Exception as error:  # timm, the hub and its HTTP client each have their own
        raise RuntimeError(
            f"Could not load the pretrained weights of {name!r} ({error}). Pass another timm name, "
            "as in backbone='resnet18.a1_in1k'; a copy on disk, as in backbone='local-dir:PATH'; "
            "backbone='scratch', which needs no weights but thousands of images; or embeddings."
        ) from error
    return model.eval(), small.get("img_size", model.pretrained_cfg["input_size"][-1])


def embed(images: Folder | Pictures, backbone: str = BACKBONE, progress: bool = True) -> np.ndarray:
    device, rows = pick_device(), range(len(images.index))
    model, side = load_backbone(backbone)
    model.to(device)
    mean, std = (torch.tensor(model.pretrained_cfg[k], device=device) for k in ("mean", "std"))
    bar = tqdm(desc="Reading images", total=len(rows), unit="image", disable=not progress)
    with bar, torch.inference_mode(), autocast(device):
        for start in rows[::BATCH]:
            pixels = torch.from_numpy(read_all(images, rows[start : start + BATCH], side))
            batch = model(((pixels.to(device) / 255 - mean) / std).permute(0, 3, 1, 2))
            if start == 0:  # one block, since many small ones would fragment the heap
                features = np.empty((len(rows), batch.shape[1]), np.float32)
            features[start : start + BATCH] = batch.float().cpu().numpy()
            bar.update(len(batch))
    return features
