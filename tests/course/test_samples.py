"""The manual's Python samples. A fence marked `python no-run` is only compiled."""

import re
import shutil
import subprocess
import sys
import textwrap

import pytest
from book import DOCS, ROOT


def samples(page, mark=""):
    fences = re.findall(rf"(?ms)^ *```python{mark}\n(.*?)^ *```", page.read_text("utf-8"))
    return [textwrap.dedent(code) for code in fences]


def test_every_sample_compiles():
    found = [(page, code) for page in DOCS for code in samples(page, "(?: no-run)?")]
    assert found
    for page, code in found:
        compile(code, page.name, "exec")


@pytest.mark.full
@pytest.mark.parametrize("page", list(filter(samples, DOCS)), ids=lambda page: page.name)
def test_a_pages_samples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    (tmp_path / "samples.py").write_text("\n".join(samples(page)), "utf-8")
    subprocess.run([sys.executable, "samples.py"], cwd=tmp_path, check=True)
