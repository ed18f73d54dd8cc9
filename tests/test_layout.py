"""What a student meets on opening svlib."""

import inspect
from pathlib import Path

import pytest

import svlib


def test_the_top_level_stays_small():
    files = list(Path(svlib.__file__).parent.glob("*.py"))
    assert len(files) <= 10
    assert sum(len(file.read_text("utf-8").splitlines()) for file in files) <= 1000


def test_every_public_name_loads_and_a_wrong_one_is_named():
    assert {"Method", "load_run", "plots", "find_label_errors"} <= set(dir(svlib))
    assert all(getattr(svlib, name) is not None for name in svlib.__all__)
    assert svlib.results.load_records and svlib.metrics.selection_scores
    with pytest.raises(AttributeError, match="no name 'trian'.*train"):
        svlib.trian()


def test_an_editor_sees_small_votes_arguments():
    names = list(inspect.signature(svlib.SmallVote).parameters)
    assert names == ["num_samples", "window", "noise_rate", "ramp", "tolerance"]
