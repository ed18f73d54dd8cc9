"""Texts, turned into a sentence encoder's features."""

import re
import sys
from contextlib import redirect_stderr
from functools import lru_cache
from io import StringIO
from typing import TYPE_CHECKING

import numpy as np

from svlib.runtime.device import pick_device

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def choose_encoder(texts: list[str]) -> str:
    letters = "".join(re.findall(r"[^\W\d_]", "".join(texts[:: len(texts) // 500 + 1])))
    foreign = sum(not letter.isascii() for letter in letters) > len(letters) / 100
    return MULTILINGUAL if foreign else ENGLISH


@lru_cache(1)
def load_encoder(name: str) -> "SentenceTransformer":
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(name, device="cpu")
    except Exception as error:  # the hub and its HTTP client each have their own
        raise RuntimeError(
            f"Could not load the sentence encoder {name!r} ({error}). Offline, pass a copy's "
            "folder as backbone=, or leave the column of text out with ignore=."
        ) from error


def embed_texts(texts: list[str], name: str | None = None, progress: bool = True) -> np.ndarray:
    with redirect_stderr(sys.stderr if progress else StringIO()):  # loading has bars of its own
        model = load_encoder(name or choose_encoder(texts))
    return np.asarray(model.encode(texts, show_progress_bar=progress, device=str(pick_device())))
