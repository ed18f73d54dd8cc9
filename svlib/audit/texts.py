"""Texts, turned into a sentence encoder's features."""

import re
from contextlib import redirect_stderr
from functools import lru_cache
from io import StringIO
from typing import TYPE_CHECKING

import numpy as np

from svlib.runtime.device import pick_device
from svlib.runtime.progress import progress_bar

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CHUNK = 512  # the encoder batches each chunk by length


def choose_encoder(texts: list[str]) -> str:
    letters = "".join(re.findall(r"[^\W\d_]", "".join(texts[:: len(texts) // 500 + 1])))
    foreign = sum(not letter.isascii() for letter in letters) > len(letters) / 100
    return MULTILINGUAL if foreign else ENGLISH


@lru_cache(1)
def load_encoder(name: str) -> "SentenceTransformer":
    from sentence_transformers import SentenceTransformer

    try:
        with redirect_stderr(StringIO()):  # or every load leaves a bar behind
            return SentenceTransformer(name, device="cpu")
    except Exception as error:  # the hub and its HTTP client each have their own
        raise RuntimeError(
            f"Could not load the sentence encoder {name!r} ({error}). Offline, pass a copy's "
            "folder as backbone=, or leave the column of text out with ignore=."
        ) from error


def embed_texts(texts: list[str], name: str | None = None, progress: bool = True) -> np.ndarray:
    model, parts = load_encoder(name or choose_encoder(texts)), []
    with progress_bar("Reading texts", len(texts), "text", progress) as bar:
        for start in range(0, len(texts), CHUNK):
            parts.append(model.encode(texts[start : start + CHUNK], device=str(pick_device())))
            bar.advance(CHUNK)
    return np.concatenate(parts)
