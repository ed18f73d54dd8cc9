"""Tables, embeddings and their labels, through find_label_errors and the estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given as for_all
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import shuffle
from sklearn.utils.estimator_checks import check_estimator

from svlib import SmallVoteClassifier, add_noise, find_label_errors
from svlib.audit import judge
from svlib.audit.opinions import Ridge
from svlib.audit.tables import TableEncoder, as_numbers, read_table

X, TRUE = load_wine(return_X_y=True, as_frame=True)
TRUE = TRUE.to_numpy()
GIVEN = np.where(np.arange(len(TRUE)) % 10 == 0, (TRUE + 1) % 3, TRUE)
NAMES = np.array(["007", "NA", "rosé"])


@pytest.fixture(scope="module")
def report():
    return find_label_errors(X, GIVEN)


def test_the_report_finds_wrong_labels(report):
    assert list(report) == ["given_label", "suggested_label", "score", "flagged"]
    assert f1_score(GIVEN != TRUE, report.flagged) > 0.85
    assert (report.suggested_label == TRUE).mean() > 0.97
    assert report.flagged.equals(report.score > 0.5)
    assert report.attrs["noise_rate"] == pytest.approx(0.1, abs=0.03)
    transition = np.array(report.attrs["transition"])
    assert transition.sum(1) == pytest.approx(1, abs=1e-5)
    assert transition[0, 1] > 0.05 > transition[0, 2]
    assert len(pd.concat([report, report.copy()])) == 2 * len(X)


def test_overlap_is_not_noise():
    assert find_label_errors(*load_breast_cancer(return_X_y=True)).flagged.mean() <= 0.02
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    assert find_label_errors(rng.normal(y[:, None], 1, (2000, 2)), y).flagged.mean() <= 0.02


@pytest.mark.parametrize("names", [NAMES, np.array([-1, 7, 10**12]), pd.Categorical(list("cab"))])
def test_labels_come_back_as_given(names):
    report = find_label_errors(X, names[GIVEN])
    assert report.given_label.tolist() == list(names[GIVEN])
    assert report.suggested_label.dtype == report.given_label.dtype
    assert np.mean(report.suggested_label.to_numpy() == np.asarray(names[TRUE])) > 0.97


def test_boolean_labels():
    assert find_label_errors(X, GIVEN == 0).suggested_label.dtype == bool


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, " "])
def test_no_label_gets_a_suggestion_and_no_flag(blank):
    y = [blank if n % 20 == 1 else int(k) for n, k in enumerate(GIVEN)]
    rows = find_label_errors(X, y)[1::20]
    assert not rows.flagged.any() and rows.score.isna().all()
    assert (rows.suggested_label == TRUE[1::20]).mean() > 0.85


@pytest.mark.parametrize("size", [1, 2, 3, 12])
@pytest.mark.parametrize("noise", [0, 0.15])
def test_a_rare_class_is_not_flagged_for_being_rare(size, noise):
    x, y = load_digits(return_X_y=True)
    common, rare = np.flatnonzero(y < 4)[:590], np.flatnonzero(y == 8)[:size]
    labels = np.r_[add_noise(y[common], "symmetric", noise), y[rare]]
    assert find_label_errors(x[np.r_[common, rare]], labels).flagged[590:].sum() <= size // 6


def test_lookalike_labels_are_pointed_out():
    y = np.array(["red", "white", "dry rosé"], object)[TRUE]
    y[0], y[-1] = "Red ", "dry  rosé"
    with pytest.warns(UserWarning, match="differ only in case or spaces"):
        report = find_label_errors(X, y)
    assert report.attrs["lookalike_labels"] == [["Red ", "red"], ["dry  rosé", "dry rosé"]]


def test_ids_are_not_learnt_from(report):
    rows = np.arange(len(X))  # the wines are sorted by class, so each of these would leak it
    ids = {
        "n": rows, "ticket": 9000 - 7 * rows, "code": [f"W{n}" for n in rows],
        "customerId": TRUE * 1000 + rows * 37 % 131, "note": TRUE,
    }  # fmt: skip
    table = X.assign(**ids, label=GIVEN).set_axis([f"w{n}" for n in rows])
    before = table.copy()
    result = find_label_errors(table, label="label", ignore="note")
    assert result.attrs["ignored_columns"] == list(ids)
    assert result.score.tolist() == report.score.tolist()
    assert result.index.equals(table.index) and table.equals(before)


def test_categories_gaps_and_dates_are_learnt_from():
    y = np.arange(400) % 4
    table = pd.DataFrame({
        "kind": np.where(y == 0, "a", None), "gap": np.where(y == 1, np.nan, 1.0),
        "day": pd.to_datetime(np.where(y == 2, "2020-01-01", "2024-01-01"), utc=True),
    })  # fmt: skip
    given = add_noise(y, "symmetric", 0.1)
    assert find_label_errors(table, given).flagged.tolist() == list(given != y)


@pytest.mark.parametrize("kind", [np.array, torch.tensor, sparse.csr_matrix, np.ndarray.tolist])
def test_any_matrix(kind, report):
    result = find_label_errors(kind(X.to_numpy()), torch.tensor(GIVEN))
    assert result.flagged.equals(report.flagged)


def test_a_dataset_of_vectors(report):
    data = torch.utils.data.TensorDataset(torch.tensor(X.to_numpy()), torch.tensor(GIVEN))
    assert find_label_errors(data).flagged.equals(report.flagged)


@pytest.mark.parametrize(("width", "classes"), [(200, 4), (1100, 3), (128, 60)])
def test_embeddings(width, classes):
    rng, y = np.random.default_rng(0), np.arange(600) % classes
    x = rng.normal(size=(classes, width))[y] + rng.normal(size=(600, width))
    given = add_noise(y, "symmetric", 0.1)
    assert f1_score(given != y, find_label_errors(x, given).flagged) > 0.95


def test_rows_beyond_the_fit_are_judged_too(monkeypatch):
    monkeypatch.setattr(judge, "FIT_ROWS", 120)
    assert f1_score(GIVEN != TRUE, find_label_errors(X, GIVEN).flagged) > 0.8


def test_ridge_leaves_each_row_out():
    rng = np.random.default_rng(0)
    x, targets = rng.normal(size=(40, 5)), np.eye(2)[np.arange(40) % 2]
    x[:, 0] += 9 * targets[:, 0]
    before = Ridge().fit(x, targets)
    changed = targets.copy()
    changed[0, 0] += 0.05
    assert Ridge().fit(x, changed)[0] == pytest.approx(before[0], abs=1e-9)


def test_the_blend_follows_its_true_gradient(monkeypatch):
    def check(loss, start, **_):
        slope = approx_fprime(start, lambda theta: loss(theta)[0], 1e-6)
        assert loss(start)[1] == pytest.approx(slope, abs=1e-3)
        return type("Fit", (), {"x": start})

    monkeypatch.setattr(judge, "minimize", check)
    judge.fit_blend(np.random.default_rng(0).random((2, 30, 3)) / 5, np.arange(30) % 3)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {"y": GIVEN[1:]}, "178 samples but 177 labels"),
        (X, {"y": ["a"] * 178}, "only one class, 'a'"),
        (X, {"label": "colour"}, "no column 'colour'.*'alcohol', 'malic_acid'"),
        (X, {}, "label=.*'alcohol'"),
        (X, {"label": "alcohol"}, "continuous"),
        (X, {"label": "proline"}, "continuous"),
        (X, {"y": np.eye(3)[GIVEN]}, "one-hot"),
        (X, {"y": pd.Series(GIVEN)[::-1]}, "different orders"),
        (X, {"y": GIVEN, "ignore": ["nope"]}, "no column 'nope'"),
        (X, {"y": np.where(GIVEN, GIVEN, np.inf)}, "infinite"),
        (X.replace(14.23, np.inf), {"y": GIVEN}, "'alcohol' holds infinite values, first in row 0"),
        (X[[]].assign(id=range(178)), {"y": GIVEN}, "No column is left"),
        (["good", "bad"], {"y": [0, 1]}, "embeddings first"),
        (X.to_numpy(), {}, "labels are missing"),
        (sparse.csr_matrix((10**5, 10**5)), {"y": []}, "past the limit"),
    ],
)
def test_bad_input_names_its_cause(x, options, message):
    with pytest.raises(ValueError, match=message):
        find_label_errors(x, **options)


@pytest.mark.parametrize(("sep", "decimal"), [(";", ","), (";", "."), (",", ","), ("\t", ",")])
def test_a_spreadsheets_csv_gives_the_same_report(tmp_path, sep, decimal):
    table = X.assign(kind=NAMES[GIVEN])
    table.to_csv(tmp_path / "clean.csv", index=False)
    lines = table.to_csv(sep=sep, decimal=decimal, index=False).splitlines()
    empty = sep * 13
    lines = ["Wines" + empty, "", *lines[:9], empty, "", *lines[9:], empty]
    (tmp_path / "saved.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    clean, saved = (
        find_label_errors(tmp_path / f"{n}.csv", label="kind") for n in ("clean", "saved")
    )
    pd.testing.assert_frame_equal(clean, saved)
    assert clean.given_label.tolist() == list(NAMES[GIVEN])


def test_csv_integer_labels_stay_integers(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n1,5\n2,\n3,70\n")
    assert read_table(path, "y").y.tolist() == [5, pd.NA, 70]
    with pytest.raises(ValueError, match="The columns are: 'x', 'y'"):
        read_table(path, "z")
    path.write_bytes("x,y\n1,é\n".encode("cp1252"))
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read_table(path, "y")


@for_all(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.booleans(), st.booleans())
def test_numbers_in_any_spelling(cents, comma, grouped):
    words = [f"{n / 100:{',' if grouped else ''}.2f}" for n in cents]
    words = [word.translate(str.maketrans(",.", ".,")) if comma else word for word in words]
    assert as_numbers(pd.Series(words)).tolist() == pytest.approx([n / 100 for n in cents])


@pytest.mark.parametrize(
    ("words", "numbers"),
    [
        (["(1.5)", "2.5-", "$1,200.00"], [-1.5, -2.5, 1200]),
        ([True, " FALSE", "true"], [1, 0, 1]),
        (["1970-01-02", "1970-01-01 00:01"], [86_400, 60]),
    ],
)
def test_other_things_that_are_numbers(words, numbers):
    assert as_numbers(pd.Series(words)).tolist() == numbers


def test_new_rows_may_have_new_categories_and_gaps():
    encoder = TableEncoder(pd.DataFrame({"kind": list("aabbb"), "size": [1, 2, 3, 4, 5]}))
    x = encoder.transform(pd.DataFrame({"kind": ["b", "z", None], "size": [3, None, 3]}))
    assert x == pytest.approx(np.array([[0, 0], [-1, 0], [-2, 0]]), abs=1e-6)


def test_scikit_learns_checks():
    results = check_estimator(SmallVoteClassifier(), on_skip=None)  # raises at the first failure
    assert sum(result["status"] == "passed" for result in results) > 45


def test_the_classifier_trains_through_noise():
    x, y = load_digits(return_X_y=True)
    x, y = shuffle(x, y, random_state=0)  # the file is in order of writer
    given = add_noise(y[:700], "pair", 0.3)
    ours = SmallVoteClassifier().fit(x[:700], given)
    plain = HistGradientBoostingClassifier(max_iter=20).fit(x[:700], given)
    assert ours.score(x[700:], y[700:]) > max(0.85, plain.score(x[700:], y[700:]) + 0.1)


def test_the_classifier_in_a_grid_search_and_a_pickle(report):
    pipeline = make_pipeline(StandardScaler(), SmallVoteClassifier())
    search = GridSearchCV(pipeline, {"smallvoteclassifier__random_state": [0, 1]}, cv=2)
    copy = pickle.loads(pickle.dumps(search.fit(X, NAMES[GIVEN])))
    assert copy.score(X, NAMES[TRUE]) > 0.95
    assert copy.predict_proba(X) == pytest.approx(search.predict_proba(X))
    pd.testing.assert_frame_equal(SmallVoteClassifier().fit(X, GIVEN).report_, report)
