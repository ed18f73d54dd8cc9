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
    assert experiments.windows("subset") == [0, 2, 4, 8]
    assert experiments.windows("trial") == [0, 1, 2, 3]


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


def test_a_grid_takes_methods_and_seeds_but_fig_2_needs_small_vote(monkeypatch):
    asked, outcome = [], pd.DataFrame({"error": [None]})
    monkeypatch.setattr(grids, "run_jobs", lambda jobs, _: asked.extend(jobs) or outcome)
    experiments.load(["fig2", "fig3"], "all", "trial", [4, 5], "", ["elr"])
    runs = [("cifar10", "small-vote"), ("mnist", "elr")]
    wanted = {(*run, seed) for run in runs for seed in (4, 5)}
    assert {(job.dataset, job.method, job.seed) for job in asked} == wanted


def test_an_experiment_that_would_not_be_trained_is_refused():
    with pytest.raises(ValueError, match="Give a larger preset"):
        experiments.load(["fig3", "fig5"], "fig5", "quick", 0, "")


def test_a_table_is_the_mean_of_the_last_ten_epochs():
    runs = experiments.shipped("table5")
    one = runs.query("method == 'jocor' and selector == 'small-vote' and noise == 'pair'")
    shown = scoreboard.table(runs).loc["jocor (small-vote)", "pair 40%"]
    assert "co-teaching+ (small-vote)" in scoreboard.table(runs).index  # with no note of a version
    assert shown == pytest.approx(100 * one.test_accuracy.tail(10).mean())


def test_a_fast_presets_table_is_the_last_twentieth_of_the_run():
    run = experiments.shipped("headline").query("method == 'small-vote+'")
    assert scoreboard.table(run).iloc[0, 0] == pytest.approx(100 * run.test_accuracy.iloc[-1])
    long = pd.concat([run] * 3).assign(preset="best")
    assert svlib.summarize(long).test_accuracy[0] == pytest.approx(run.test_accuracy[-2:].mean())


def made_up(**scores):
    """For each method and noise, a list of its seeds' accuracies, on 2,500 test images."""
    model = experiments.shipped("fig4").iloc[-1].to_dict()
    rows = [
        {"method": method, "noise": f"noise {noise}", "seed": seed, "test_accuracy": score / 100}
        for method, noises in scores.items()
        for noise, seeds in enumerate(noises)
        for seed, score in enumerate(seeds)
    ]
    return pd.DataFrame(model | row | {"key": str(row), "preset": "subset"} for row in rows)


@pytest.mark.parametrize(("theirs", "word"), [
    ([[47], [40]], "held"), ([[49], [40]], "too close to call"), ([[53], [40]], "did not hold"),
    ([[47], []], "not tested"), ([[53], []], "did not hold"), ([], "not tested"),
    ([[47, 47, 47], [40]], "held"), ([[44, 47, 50], [40]], "too close to call"),
])  # fmt: skip
def test_a_verdict_needs_two_standard_errors_of_the_test_set_and_the_seeds(theirs, word):
    runs = made_up(ours=[[50], [50]], theirs=theirs)  # the test set's share is two points
    assert scoreboard.verdict(runs, "ours", "theirs")[0] == word


def test_a_verdict_pairs_up_two_lists():
    runs = made_up(a=[[40]], b=[[30]], c=[[60]], d=[[50]])
    assert scoreboard.verdict(runs, ["a", "c"], ["b", "d"])[0] == "held"
    assert scoreboard.verdict(runs, "a", ["b", "d"])[1] == "ahead in 1, level in 0, behind in 1"


def test_the_scale_names_every_machine():
    runs = made_up(a=[[40, 50]]).assign(hardware=["one", "another"])
    assert scoreboard.scale(runs).endswith("on one\nor another")


def test_a_ranking_needs_seeds_that_were_stored():
    with pytest.raises(ValueError, match="seeds 0, 1 and 2"):
        scoreboard.rank(svlib.SmallLoss, seeds=[7])
