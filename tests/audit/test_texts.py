"""Texts, as a list or a column. Counts of letters stand in for the sentence encoder."""

import numpy as np
import pandas as pd
import pytest

import svlib
from svlib.audit import features, texts

RNG, TRUE = np.random.default_rng(0), np.arange(150) % 3
GIVEN = np.where(np.arange(150) % 10 == 0, (TRUE + 1) % 3, TRUE)
WORDS = [["cab", "bead", "fad"], ["hill", "jig", "kilo"], ["trust", "spurs", "putt"]]
TEXTS = [" ".join(RNG.choice(WORDS[k], 9)) for k in TRUE]


@pytest.fixture(autouse=True)
def letter_counts(monkeypatch):
    def embed(words, name, progress):
        letters = map(chr, range(64, 128))
        return np.array([[text.count(letter) for text in words] for letter in letters], "f4").T

    monkeypatch.setattr(features, "embed_texts", embed)


@pytest.mark.parametrize(
    "x",
    [
        TEXTS,
        np.array(TEXTS),
        pd.Series(TEXTS, range(7, 157)),
        pd.DataFrame({"note": TEXTS, "price": RNG.normal(size=150)}),
    ],
)
def test_text_is_read(x):
    report = svlib.find_label_errors(x, GIVEN)
    assert report.flagged.tolist() == list(GIVEN != TRUE)
    assert report.index.equals(pd.DataFrame(x).index) and not report.attrs["left_out"]


def test_pairs_with_a_missing_text():
    report = svlib.find_label_errors(list(zip([*TEXTS[:-1], None], GIVEN, strict=True)))
    assert report.flagged[:-1].tolist() == list(GIVEN != TRUE)[:-1]


def test_names_beside_other_columns_are_not_text():
    table = pd.DataFrame({"name": [f"Jo {n}son" for n in range(150)], "size": RNG.normal(TRUE)})
    assert features.Encoder(table, GIVEN, (), None).ignored == ["name"]


def test_the_classifier_and_the_review_take_texts(tmp_path):
    model = svlib.SmallVoteClassifier().fit(TEXTS, GIVEN)
    assert model.predict(["jig hill kilo " * 3, "cab fad bead " * 3]).tolist() == [1, 0]
    assert svlib.with_values(model.report_[3:5], TEXTS).text.tolist() == TEXTS[3:5]


def test_other_languages_get_an_encoder_that_knows_them():
    assert texts.choose_encoder(TEXTS) == texts.ENGLISH
    assert texts.choose_encoder(["这家餐厅很好吃"]) == texts.MULTILINGUAL
    assert texts.choose_encoder(["Le café était très bon"]) == texts.MULTILINGUAL
