import claims
import claims_kernel
import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from book import NOTEBOOKS
from nbformat import v4

from svlib import course


@pytest.fixture
def lesson(monkeypatch):
    monkeypatch.delenv("SVLIB_STRICT_CLAIMS", raising=False)
    return course.Lesson({"seed": 0}, seed=0)


@pytest.mark.parametrize(
    ("measured", "bounds", "printed"),
    [
        (0.934, {"above": 0.9}, "✓ It is. (measured: 93.4%)"),
        (
            0.01,
            {"above": 0.03, "unit": "points"},
            "✗ Not in this run: It is. (measured: +1.0 points)",
        ),
        ([2, 7, 3], {"below": 5, "unit": ""}, "✗ Not in this run: It is. (measured: 2 to 7)"),
        ([0.5, np.nan], {"above": 0}, "✗ Not in this run: It is. (measured: 50.0% to nothing)"),
        (np.array([True, True]), {}, "✓ It is. (measured: 2 of 2)"),
        (False, {}, "✗ Not in this run: It is."),
    ],
)
def test_a_claim_says_what_it_measured_and_never_stops_a_student(
    lesson, capsys, measured, bounds, printed
):
    assert lesson.claim("It is.", measured, **bounds) == printed.startswith("✓")
    assert capsys.readouterr().out == printed + "\n"


def test_under_the_tests_a_false_claim_fails_at_the_defaults_only(lesson, monkeypatch):
    monkeypatch.setenv("SVLIB_STRICT_CLAIMS", "1")
    with pytest.raises(AssertionError, match=r"no longer holds: It is. \(measured: 10.0%\)"):
        lesson.claim("It is.", 0.1, above=0.5)
    assert not course.Lesson({"seed": 1}, seed=0).claim("It is.", 0.1, above=0.5)


@pytest.mark.parametrize(
    ("seeds", "read"), [("", [0]), ("1, 2", [1, 2]), ("[3 4]", [3, 4]), ([5, 6], [5, 6]), (7, [7])]
)
def test_seeds_are_read_as_papermill_passes_them(seeds, read):
    assert course.Lesson({"seed": 0, "seeds": seeds}, seed=0, seeds="").seeds == read


@pytest.mark.parametrize(
    ("seed", "seeds", "message"), [(1, "2, 3", "not both"), (0, "0-2", "whole"), (0, 0.5, "whole")]
)
def test_unclear_seeds_are_refused(seed, seeds, message):
    with pytest.raises(ValueError, match=message):
        course.Lesson({"seed": seed, "seeds": seeds}, seed=0, seeds="")


def test_a_number_with_no_bound_is_no_claim(lesson):
    with pytest.raises(TypeError, match="needs a bound"):
        lesson.claim("It is.", 0.1)


@pytest.mark.parametrize(("failures", "good"), [(1, True), (2, False)])
def test_the_count_of_claims_asks_for_19_in_20(lesson, capsys, failures, good):
    trials = []
    for seed in range(20):
        lesson.claim("It is (mostly).", seed, above=failures - 0.5, unit="")
        cell = v4.new_code_cell(outputs=[v4.new_output("stream", text=capsys.readouterr().out)])
        [verdict] = claims.verdicts(v4.new_notebook(cells=[cell]))
        trials.append(verdict | {"notebook": "01", "precision": "float32", "seed": seed})
    assert claims.report(pd.DataFrame(trials)) is good
    assert (
        f"{20 - failures}/20 01 float32 It is (mostly).\n    seed 0: 0\n" in capsys.readouterr().out
    )


def test_a_trial_sets_the_seed_and_the_precision():
    code = [cell.source for cell in claims.prepared(NOTEBOOKS[0], 1003, "bfloat16").cells]
    assert " bfloat16 " in code[0] and "# Parameters\nseed = 1003\n" in code


@pytest.mark.parametrize(
    ("product", "shapes"),
    [(F.linear, [(32, 40), (16, 40), (16,)]), (F.conv2d, [(1, 8, 12, 12), (16, 8, 3, 3)])],
)
def test_emulated_bf16_rounds_as_pytorchs_own_does(product, shapes):
    def there_and_back(product):
        torch.manual_seed(0)
        inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
        with torch.autocast("cpu", torch.bfloat16):
            output = product(*inputs)
        return output, *torch.autograd.grad(output.square().sum(), inputs[1])

    ours = there_and_back(claims_kernel.emulated(product))
    for mine, theirs in zip(ours, there_and_back(product), strict=True):
        assert mine.dtype == theirs.dtype and (mine == theirs).float().mean() > 0.95
