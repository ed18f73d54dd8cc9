import io
from functools import partial

import nbclient
import pytest
from nbformat import v4
from tqdm import tqdm

import svlib
from svlib.runtime import progress


@pytest.fixture
def shown(monkeypatch):
    text = io.StringIO()
    meter = partial(tqdm, mininterval=0, disable=False)
    monkeypatch.setattr(progress, "tqdm", lambda **options: meter(**options | {"file": text}))
    return text


def test_the_bar_moves_within_an_epoch(fit, blobs, shown):
    fit(blobs, progress=True, batch_size=50)
    assert all(f"epoch {n}/4" in shown.getvalue() for n in ("0.5", "1.0", "3.5", "4.0"))
    assert "small-vote on cpu" in shown.getvalue()


def test_a_sweep_has_one_bar_on_one_line_which_it_wipes(blobs, shown):
    svlib.sweep(["hvs", "standard"], datasets=blobs, preset="smoke", model="mlp", store=None)
    *bars, wipe, rest = shown.getvalue().split("\r")[1:]
    assert all(bar.startswith("sweep") and "\n" not in bar for bar in bars)
    assert any("run 1.5/2" in bar for bar in bars) and wipe.isspace() and not rest


@pytest.mark.full
def test_in_a_notebook_it_leaves_nothing_behind(monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    cell = v4.new_code_cell("import svlib\n_ = svlib.sweep('standard', preset='smoke', store=None)")
    [output] = nbclient.execute(v4.new_notebook(cells=[cell])).cells[0].outputs
    assert output.output_type == "display_data" and output.data == {}
