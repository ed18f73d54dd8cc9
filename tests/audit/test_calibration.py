"""Spot checks, on reports whose scores are ranked well but scaled wrongly."""

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from scipy.special import expit
from sklearn.metrics import f1_score, precision_recall_curve

from svlib import calibrate, find_label_errors, read_review, spot_check, write_review


def made_up(level=-2.5, shift=-4.0, rows=3000):
    """A report whose log-odds are off by `shift`, and the right labels."""
    rng, index = np.random.default_rng(0), pd.Index([f"row {n}" for n in range(rows)])
    odds, given = rng.normal(level, 2.5, rows), rng.integers(0, 3, rows)
    names, score = np.array(["007", "NA", "rosé"], object), expit(odds + shift)
    report = pd.DataFrame({"given_label": names[given]}, index)
    report["suggested_label"] = names[(given + (score > 0.5)) % 3]
    report = report.assign(score=score, flagged=score > 0.5, runner_up=names[(given + 1) % 3])
    return report, pd.Series(names[(given + (rng.random(rows) < expit(odds))) % 3], index)


@pytest.mark.parametrize(("level", "shift"), [(-2.5, -4), (-2.5, 3), (-4.5, 0), (-0.5, -2)])
def test_a_hundred_rows_give_the_rate_and_the_cut(level, shift):
    report, true = made_up(level, shift)
    wrong = report.given_label != true
    results = [calibrate(report, true[spot_check(report, seed=n).index]) for n in range(12)]
    rates = np.array([[r.attrs["noise_rate"], *r.attrs["noise_rate_interval"]] for r in results])
    assert np.sqrt(np.mean((rates[:, 0] - wrong.mean()) ** 2)) < 0.035
    assert np.sum((rates[:, 1] <= wrong.mean()) & (wrong.mean() <= rates[:, 2])) >= 10
    assert np.mean(rates[:, 2] - rates[:, 1]) < 0.16
    precision, recall, _ = precision_recall_curve(wrong, report.score)
    best = np.max(2 * precision * recall / (precision + recall + 1e-9))
    assert np.mean([f1_score(wrong, result.flagged) for result in results]) > best - 0.03


def test_the_interval_allows_for_mistakes_that_no_score_shows():
    report, _ = made_up()
    report["score"] = expit(np.where(np.arange(3000) < 300, 6, -9) + np.sin(np.arange(3000)))
    wrong = (report.score > 0.5) | (np.random.default_rng(0).random(3000) < 0.025)
    true = report.given_label.mask(wrong, report.runner_up)
    results = [calibrate(report, true[spot_check(report, seed=n).index]) for n in range(20)]
    low, high = np.array([result.attrs["noise_rate_interval"] for result in results]).T
    assert np.sum((low <= wrong.mean()) & (wrong.mean() <= high)) >= 19


def test_checked_rows_are_settled_and_flags_suggest_another_class():
    report, true = made_up()
    report.attrs["digest"], before = "kept", report.copy()
    checked = true[spot_check(report).index]
    result = calibrate(report.sample(frac=1, random_state=0), checked).loc[report.index]
    assert result.suggested_label[checked.index].tolist() == checked.tolist()
    assert set(result.score[checked.index]) == {0, 1}
    assert result.flagged.equals(result.suggested_label != result.given_label)
    assert result.attrs["digest"] == "kept" and report.equals(before)


def test_a_clean_check_allows_no_noise():
    report, _ = made_up()
    result = calibrate(report, spot_check(report).given_label)
    low, high = result.attrs["noise_rate_interval"]
    assert low == 0 and high < 0.04 and result.flagged.mean() < 0.005


def test_checking_everything_gives_the_truth():
    report, true = made_up(rows=80)
    assert sorted(spot_check(report).index) == sorted(report.index)
    result, wrong = calibrate(report, true), report.given_label != true
    assert result.attrs["noise_rate_interval"] == pytest.approx([wrong.mean()] * 2)
    assert result.flagged.equals(wrong)


def test_a_seed_repeats_and_the_order_gives_nothing_away():
    report, _ = made_up()
    rows = spot_check(report, 100, seed=1)
    assert rows.index.is_unique and len(rows) == 100
    assert rows.equals(spot_check(report, 100, seed=1)) and not rows.equals(spot_check(report))
    assert abs(np.corrcoef(rows.score.rank(), range(100))[0, 1]) < 0.3


def test_blanks_are_not_checked():
    report, true = made_up()
    checked = true[spot_check(report).index]
    gappy = pd.concat([checked, pd.Series([None, " "], true.index.difference(checked.index)[:2])])
    assert calibrate(report, gappy).equals(calibrate(report, checked))


def test_bad_checks_name_their_cause():
    report, true = made_up()
    checked = true[(rows := spot_check(report)).index]
    for first, second, message in [
        (report, checked.tolist(), "as a Series"),
        (report, checked.reset_index(drop=True), "report's index"),
        (report, checked[:0], "Fill in"),
        (report, checked != rows.given_label, "classes of the report"),
        (report, true[report.nlargest(100, "score").index], "Only suspects"),
        (report, pd.concat([checked, checked]), "repeats"),
        (rows, checked, "whole"),
        (calibrate(report, checked), checked, "uncalibrated"),
    ]:
        with pytest.raises(ValueError, match=message):
            calibrate(first, second)
    with pytest.raises(ValueError, match="at least 1"):
        spot_check(report, 0)


@pytest.mark.parametrize("kind", ["Int64", "category", "string", object])
def test_through_the_review_file_with_unlabelled_rows(tmp_path, kind):
    rng = np.random.default_rng(0)
    true = pd.Series(rng.integers(0, 3, 300))
    x, given = rng.normal(3 * np.eye(3)[true]), true.mask(true.index % 10 == 0, (true + 1) % 3)
    report = find_label_errors(x, given.astype(kind).mask(true.index == 7))
    book = load_workbook(path := write_review(spot_check(report, 60), tmp_path / "check.xlsx"))
    column = [cell.value for cell in book["review"][1]].index("correct_label")
    for row in book["review"].iter_rows(min_row=2):
        row[column].value = str(true[int(row[0].value)])
    book.save(path)
    result = calibrate(report, read_review(path, report))
    low, high = result.attrs["noise_rate_interval"]
    assert low < 0.1 < high and result.dtypes.equals(report.dtypes)
    assert result.loc[7].equals(report.loc[7])
