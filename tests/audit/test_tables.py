"""Tables, embeddings and their labels, through find_label_errors and the estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given as for_all
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import shuffle
from sklearn.utils.estimator_checks import check_estimator

from svlib import SmallVoteClassifier, add_noise, find_label_errors
from svlib.audit.cells import as_numbers, choose_reader
from svlib.audit.features import Encoder
from svlib.audit.samples import open_labelled

X, TRUE = load_wine(return_X_y=True, as_frame=True)
TRUE = TRUE.to_numpy()
GIVEN = np.where(np.arange(len(TRUE)) % 10 == 0, (TRUE + 1) % 3, TRUE)
NAMES = np.array(["007", "NA", "rosé"])


@pytest.fixture(scope="module")
def report():
    return find_label_errors(X, GIVEN)


def test_the_report_finds_wrong_labels(report):
    assert list(report)[:4] == ["given_label", "suggested_label", "score", "flagged"]
    assert f1_score(GIVEN != TRUE, report.flagged) > 0.85
    assert (report.suggested_label == TRUE).mean() > 0.97
    assert report.flagged.equals(report.score > 0.5)
    assert report.attrs["noise_rate"] == pytest.approx(0.1, abs=0.03)
    transition = np.array(report.attrs["transition"])
    assert transition.sum(1) == pytest.approx(1, abs=1e-5)
    assert transition[0, 1] > 0.05 > transition[0, 2]
    assert len(pd.concat([report, report.copy()])) == 2 * len(X)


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


def test_lookalike_labels_are_pointed_out():
    y = np.array(["red", "white", "dry rosé"], object)[TRUE]
    y[0], y[-1] = "Red ", "dry  rosé"
    with pytest.warns(UserWarning, match="differ only in case or spaces"):
        report = find_label_errors(X, y)
    assert report.attrs["lookalike_labels"] == [["Red ", "red"], ["dry  rosé", "dry rosé"]]


def test_ids_are_not_learnt_from(report):
    rows = np.arange(len(X))  # the wines are sorted by class, so each of these would leak it
    ids = {
        "n": rows, "ticket": 2024009000 - 7 * rows, "code": [f"W{n}" for n in rows],
        "customerId": TRUE * 1000 + rows * 37 % 131, "note": TRUE,
    }  # fmt: skip
    table = X.assign(**ids, label=GIVEN).set_axis([f"w{n}" for n in rows])
    before = table.copy()
    with pytest.warns(UserWarning, match="'n'.*'ticket'.*'code'.*'customerId'"):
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
        (X, {"y": [[0, 1] if n % 3 else [2] for n in range(178)]}, "multi-label"),
        (X, {"y": np.c_[GIVEN, TRUE, TRUE]}, "annotators' votes"),
        (X, {"y": "label"}, "label='its name'"),
        (X, {"y": GIVEN, "backbone": "resnet18"}, "has neither"),
        (torch.utils.data.DataLoader(X.to_numpy()), {"y": GIVEN}, r"\.dataset"),
        ({"train": X}, {"y": GIVEN}, "Pass one list"),
        (type("Rows", (), {"__getitem__": X.iloc.__getitem__})(), {"y": GIVEN}, "__len__"),
        (X.to_dict("records"), {"y": GIVEN}, "not dicts of"),
        (X.to_numpy(), {}, "labels are missing"),
        (sparse.csr_matrix((10**5, 10**5)), {"y": []}, "past the limit"),
    ],
)
def test_bad_input_names_its_cause(x, options, message):
    with pytest.raises(ValueError, match=message):
        find_label_errors(x, **options)


@for_all(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.booleans(), st.booleans())
def test_numbers_in_any_spelling(cents, comma, grouped):
    words = [f"{n / 100:{',' if grouped else ''}.2f}" for n in cents]
    words = [word.translate(str.maketrans(",.", ".,")) if comma else word for word in words]
    assert as_numbers(pd.Series(words)).tolist() == pytest.approx([n / 100 for n in cents])


@pytest.mark.parametrize(
    ("words", "numbers"),
    [
        (["(1.5)", "2.5-", "$1,200.00"], [-1.5, -2.5, 1200]),
        (["1,200 EUR", "35 EUR", "−2 EUR"], [1200, 35, -2]),
        (["₹1,23,456", "₹900"], [123_456, 900]),
        (["R$ 1.234,50", "R$ 7,25"], [1234.5, 7.25]),
        (["CHF 1'200", "CHF 80"], [1200, 80]),
        (["1 day", "12 days"], [1, 12]),
        (["70 m²", "８５ m2"], [70, 85]),
        (["5%", "12.5 %"], [5, 12.5]),
        (["1e3", "2.5E-1"], [1000, 0.25]),
        (["02/01/1970", "13/01/1970"], [86_400, 12 * 86_400]),
        (["1/2/1970", "1/13/1970"], [86_400, 12 * 86_400]),
        (["02.01.1970", "3 Jan 1970"], [86_400, 2 * 86_400]),
        (["1970-01-02", "1970-01-01 00:01"], [86_400, 60]),
    ],
)
def test_other_things_that_are_numbers(words, numbers):
    assert as_numbers(pd.Series(words)).tolist() == numbers


@pytest.mark.parametrize(
    "words", [["5-", "5", "5+", "4-", "4"], ["S12x", "S7x"], ["12A", "12B", "3C"], ["1 kg", "9 g"]]
)
def test_things_that_are_not_numbers(words):
    assert choose_reader(pd.Series(words)) is None


def encoder_of(codes=GIVEN, **columns):
    return Encoder(X[["alcohol"]].assign(**columns), codes, (), None)


@pytest.mark.parametrize(
    "copy", [GIVEN * 2.5, NAMES[GIVEN], np.where(np.arange(178) % 7, GIVEN, np.nan)]
)
def test_a_copy_of_the_label_is_left_out(copy):
    assert encoder_of(code=copy).left_out == {"column 'code'": "a copy of the label"}
    with_a_typo = np.r_[3, GIVEN[1:]]
    assert encoder_of(with_a_typo, code=copy).ignored == ["code"]
    assert encoder_of(TRUE, code=copy).ignored == []  # it only predicts those labels well


RISING = np.random.default_rng(0).integers(1, 400, 178).cumsum()
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(RISING // 1000, "D")


@pytest.mark.parametrize("column", [RISING, RISING[::-1], DAYS, DAYS.strftime("%d/%m/%Y")])
def test_a_sorted_column_leaks_only_when_the_labels_are_sorted_too(column):
    assert "sorted by label" in encoder_of(np.sort(GIVEN), entry=column).left_out["column 'entry'"]
    assert encoder_of(GIVEN, entry=column).left_out == {}


def test_cells_that_are_left_out_are_named():
    weights = ["?", *(f"{n / 7:.1f} kg" for n in np.random.default_rng(0).permutation(177))]
    encoder = encoder_of(weight=weights, town=["oslo", *["Oslo", "Rome"] * 88, "Rome"])
    assert encoder.left_out == {
        "cells of column 'weight'": "1 unreadable, such as '?'",
        "cells of column 'town'": "1 rare values, such as 'oslo'",
    }


def test_each_of_hundreds_of_categories_has_an_axis():
    table = pd.DataFrame({"sku": [f"S{n % 400}x" for n in range(1200)]})
    x = Encoder(table, np.arange(1200) % 3, (), None).transform(table)
    assert np.array_equal(x[:400] @ x[400:800].T, np.eye(400))


@pytest.mark.parametrize("sizes", [[1, 2, 3, 4, 5], [f"{n} kg" for n in range(1, 6)]])
def test_new_rows_may_have_new_categories_gaps_and_units(sizes):
    table = pd.DataFrame({"kind": list("aabbb"), "size": sizes})
    encoder = Encoder(table, np.arange(5) % 2, (), None)
    x = encoder.transform(pd.DataFrame({"kind": ["b", "z", None], "size": ["3 kg", "?", "4.4 kg"]}))
    assert x == pytest.approx(np.array([[1, 0, 0], [0, 0, 0], [0, 0, 1]]), abs=0.01)
    with pytest.raises(ValueError, match="'size' isn't written as"):
        encoder.transform(table.assign(size="12:30"))


class Pairs:
    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return X.to_numpy()[row], GIVEN[row]


class Foreign:
    """Stands in for a Hugging Face dataset."""

    def to_pandas(self):
        return X.assign(kind=GIVEN)


@pytest.mark.parametrize(
    ("x", "label"),
    [(Pairs(), None), (list(zip(X.to_numpy(), GIVEN, strict=True)), None), (Foreign(), "kind")],
)
def test_other_containers(x, label):
    table, labels = open_labelled(x, None, label)
    assert np.array_equal(table, X) and np.array_equal(labels.codes, GIVEN)


@pytest.mark.parametrize("shape", [(13, 1), (40, 10)])
def test_series_are_not_images(shape):
    x = np.random.default_rng(0).normal(size=(178, *shape))
    with pytest.warns(UserWarning, match="read as series"):
        assert np.array_equal(open_labelled(x, GIVEN, None)[0], x.reshape(178, -1))


HELD_OUT = 0.94 * np.eye(3)[TRUE] + 0.02
ORDER = np.array(["c", "a", "b"])


@pytest.mark.parametrize(
    ("y", "probabilities"),
    [
        (GIVEN, torch.tensor(HELD_OUT)),
        (GIVEN, np.c_[HELD_OUT, np.zeros(178)]),
        (ORDER[GIVEN], HELD_OUT[:, [1, 2, 0]].tolist()),
        (pd.Categorical(ORDER[GIVEN], ORDER), HELD_OUT[:, [1, 2, 0]]),
        (ORDER[GIVEN], pd.DataFrame(HELD_OUT, columns=ORDER)),
    ],
)
def test_probabilities_meet_their_classes(y, probabilities):
    report = find_label_errors(y=y, probabilities=probabilities)
    assert report.flagged.tolist() == list(GIVEN != TRUE)
    assert report.given_label.tolist() == list(y)


def test_one_probability_is_that_of_the_second_class():
    report = find_label_errors(y=GIVEN == 1, probabilities=HELD_OUT[:, 1])
    assert report.suggested_label.tolist() == list(TRUE == 1)


@pytest.mark.parametrize(
    ("probabilities", "message"),
    [
        (np.log(HELD_OUT), "Logits need a softmax"),
        (np.where(TRUE[:, None], HELD_OUT, np.nan), "no NaN"),
        (HELD_OUT[1:], "177 samples but 178 labels"),
        (np.full((178, 2), 0.5), "2 columns of probabilities for 3 classes"),
        (HELD_OUT[:, [1, 2, 0]], "in the order"),
    ],
)
def test_bad_probabilities_name_their_cause(probabilities, message):
    with pytest.raises(ValueError, match=message):
        find_label_errors(y=GIVEN, probabilities=probabilities)


@pytest.mark.filterwarnings("ignore::UserWarning")  # their random tables predict nothing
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
