import pandas as pd
import pytest

import svlib


def runs(method, accuracies, **about):
    usual = {"dataset": "d", "noise": "pair", "noise_rate": 0.4, "selector": "", "preset": "quick"}
    usual |= {"changes": "", "version": "1", "epoch": 1, "method": method} | about
    rows = [{"seed": seed, "test_accuracy": a} for seed, a in enumerate(accuracies)]
    return pd.DataFrame([usual | row | {"key": str([usual, row])} for row in rows])


def test_mean_and_spread_by_hand():
    table = pd.concat(
        [
            runs("a", [0.90, 0.92, 0.94]),
            runs("b", [0.5, float("nan"), 0.7]),
            runs("a", [0.8], noise_rate=0.125),
        ]
    )
    assert svlib.compare(table).to_dict("index") == {
        "a": {"pair 40%": "92.0 ± 2.0", "pair 12.5%": "80.0 (n = 1)"},
        "b": {"pair 40%": "60.0 ± 14.1 (n = 2)", "pair 12.5%": ""},
    }


@pytest.mark.parametrize(
    "about", [{"dataset": "e"}, {"preset": "gpu"}, {"changes": "lr=1"}, {"version": "2"}], ids=str
)
def test_a_mean_never_mixes_different_runs(about):
    table = svlib.compare(pd.concat([runs("a", [0.1, 0.1]), runs("a", [0.9, 0.9], **about)]))
    assert sorted(table.to_numpy().ravel()) == ["10.0 ± 0.0", "90.0 ± 0.0"]


def test_runs_that_only_their_keys_tell_apart_are_refused():
    with pytest.raises(ValueError, match="two runs with one seed"):
        svlib.compare(pd.concat([runs("a", [0.1]), runs("a", [0.9])]))


def test_a_users_text_stays_text_in_latex():
    text = svlib.to_latex(runs("My_loss(f=<lambda>, s='$&')", [0.9, 0.8]))
    assert r"My\_loss(f=$<$lambda$>$, s='\$\&') & 85.0 $\pm$ 7.1 \\" in text
    assert r"pair 40\%" in text and text.isascii()


@pytest.mark.parametrize(("epochs", "mean"), [(1, 1), (4, 3.5), (30, 25.5)])
def test_a_summary_is_of_the_last_ten_epochs_or_half_of_a_short_run(epochs, mean):
    table = pd.DataFrame({"key": "k", "epoch": range(1, epochs + 1)})
    assert svlib.summarize(table.assign(score=table.epoch * 1.0)).score[0] == mean
