"""The shipped results, and the tables and verdicts made from them."""

import pandas as pd
import pytest

import svlib
from svlib import experiments, results, scoreboard
from svlib.experiments import grids
from svlib.runtime.identity import differences


def test_every_run_of_every_grid_is_shipped_once_with_todays_settings():
    records = results.load_records()
    jobs = {repr(job.labels()): job for job in grids.shipped_jobs()}
    assert sorted(repr(record["run"]) for record in records) == sorted(jobs)
    for record in records:
        plan, stored = jobs[repr(record["run"])].plan(), record["settings"]
        today = plan.settings.plain() | plan.options | {"method_version": plan.method.version}
        assert differences(stored, stored | today) == []
        epochs = plan.method.extra_epochs(plan.settings) + plan.settings.epochs
        assert len(record["history"]["epoch"]) == epochs


def test_table_4_scales_its_windows():
    assert experiments.windows("paper") == [0, 5, 10, 50]
    assert experiments.windows("subset") == [0, 2, 4, 20]


def test_a_large_preset_trains_only_the_experiment_asked_for(monkeypatch):
    asked, outcome = [], pd.DataFrame({"error": [None]})
    monkeypatch.setattr(grids, "run_jobs", lambda jobs, _: asked.extend(jobs) or outcome)
    experiments.load(["fig3", "fig5"], "all", "quick", 0, "runs")
    assert not asked
    tables = experiments.load(["fig3", "fig5"], "fig5", "paper", 3, "runs")
    assert {(j.dataset, j.preset, j.seed) for j in asked} == {("cifar100", "paper", 3)}
    assert tables["fig5"] is outcome and set(tables["fig3"].preset) == {"subset"}
    outcome["error"] = "no such file"
    with pytest.raises(RuntimeError, match="no such file"):
        experiments.load(["fig5"], "fig5", "paper", 3, "runs")


def test_a_table_is_the_mean_of_the_last_ten_epochs():
    runs = experiments.shipped("table5")
    one = runs.query("method == 'jocor' and selector == 'small-vote' and noise == 'pair'")
    shown = scoreboard.table(runs).loc["jocor (small-vote)", "pair 40%"]
    assert "co-teaching+ (small-vote)" in scoreboard.table(runs).index  # with no note of a version
    assert shown == pytest.approx(100 * one.test_accuracy.tail(10).mean())


@pytest.mark.parametrize(("theirs", "word"), [
    ([47, 40], "held"), ([49, 40], "not tested at this scale"), ([53, 40], "did not hold"),
])  # fmt: skip
def test_a_verdict_needs_two_standard_errors(theirs, word):
    subset = pd.DataFrame({"preset": ["subset"]})  # 2,500 test images: two points at 50%
    assert scoreboard.verdict([50, 50], theirs, subset)[0] == word


def test_a_ranking_needs_seeds_that_were_stored():
    with pytest.raises(ValueError, match="seeds 0, 1 and 2"):
        scoreboard.rank(svlib.SmallLoss, seeds=[7])
