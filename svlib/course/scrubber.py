"""A picture with a slider. It needs no kernel, widget or network, so it works on a page too."""

import base64
import html
import io
import json
from collections.abc import Iterable

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

# One image, whose source the slider swaps. Where scripts are stripped, as on GitHub, it is a still.
PAGE = """<div>
<img src="{still}" alt="{title}" style="max-width: 100%">
<label style="display: flex; gap: 1em; max-width: 30em">{label}
<input type="range" min="0" max="{last}" value="{last}" style="flex: 1" data-frames="{frames}"
oninput="this.closest('div').querySelector('img').src=JSON.parse(this.dataset.frames)[this.value]">
</label>
</div>"""


class Scrubber:
    """Shows `figures` one at a time, starting with the last."""

    def __init__(self, figures: Iterable[Figure], label: str) -> None:
        self.frames, self.label = [], label
        for figure in figures:
            self.frames.append(_small_png(figure))
            self.title = figure.get_suptitle()
            plt.close(figure)

    def _repr_png_(self) -> bytes:
        return self.frames[-1]

    def _repr_html_(self) -> str:
        frames = [f"data:image/png;base64,{base64.b64encode(png).decode()}" for png in self.frames]
        texts = {"title": self.title, "label": self.label, "frames": json.dumps(frames)}
        escaped = {name: html.escape(text) for name, text in texts.items()}
        return PAGE.format(still=frames[-1], last=len(frames) - 1, **escaped)

    def __repr__(self) -> str:
        return f"<{len(self.frames)} pictures, with a slider>"


def _small_png(figure: Figure) -> bytes:
    """With a palette, a third of the size: every frame is stored in the notebook."""
    figure.savefig(drawn := io.BytesIO(), format="png")
    Image.open(drawn).convert("RGB").quantize(64).save(small := io.BytesIO(), "png")
    return small.getvalue()
