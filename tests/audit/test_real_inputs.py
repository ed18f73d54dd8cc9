"""Real texts and photographs, through the real pretrained networks."""

import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

import svlib

pytestmark = pytest.mark.full


@pytest.fixture
def human(needs):
    return needs("human")


@pytest.fixture
def news(human):
    rows = pd.read_csv(human / "news.csv")[:300]
    return rows.assign(text=rows.text.str[:120])


@pytest.fixture
def scenes(human, tmp_path):
    """A folder of 72 photographs with 8 misplaced, and 18 others with their classes."""
    classes, new = ["coast", "forest", "street"], {}
    for k, name in enumerate(classes):
        paths = sorted((human / "scenes" / name).iterdir())
        for n, path in enumerate(paths[:24]):
            folder = tmp_path / "photos" / classes[(k + ((24 * k + n) % 9 == 0)) % 3]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{name}{n}.jpg").write_bytes(path.read_bytes())
        new |= dict.fromkeys(map(str, paths[24:30]), name)
    return tmp_path / "photos", pd.Series(new)


def test_text_beside_numbers_is_read_and_drowns_nothing(news, capsys):
    true, rng = pd.factorize(news.true)[0], np.random.default_rng(0)
    given = svlib.add_noise(true, "symmetric", 0.1)
    tells = pd.DataFrame({"text": news.text, "number": rng.normal(size=300)})
    idles = pd.DataFrame(
        {"text": news.text[np.arange(300) % 100].array, "number": true + tells.number / 9}
    )
    for table, least in [(tells, 0.55), (idles, 0.9)]:
        report = svlib.find_label_errors(table, given, progress=False)
        assert f1_score(given != true, report.flagged) > least
    assert capsys.readouterr().err == ""


def test_classifiers_predict_in_a_new_process(news, scenes, tmp_path):
    folder, new = scenes
    readers = svlib.SmallVoteClassifier().fit(news.text[:200], news.given[:200])
    viewers = svlib.SmallVoteClassifier().fit(folder)
    jobs = [(readers, news.text[200:].tolist(), news.true[200:]), (viewers, list(new.index), new)]
    joblib.dump(jobs, path := tmp_path / "models.joblib")
    code = "import joblib, sys; print(*(m.score(x, y) for m, x, y in joblib.load(sys.argv[1])))"
    on_texts, on_photos = map(
        float, subprocess.check_output([sys.executable, "-c", code, path]).split()
    )
    assert on_texts > 0.65 and on_photos > 0.9
    assert path.stat().st_size < 20e6  # the pretrained weights stay in their own cache


def test_fine_tuning_real_weights(scenes):
    folder, new = scenes
    run = svlib.train(folder, model="resnet18.a1_in1k", epochs=3, batch_size=12, progress=False)
    guesses = np.array(run.data.class_names)[run.predict(list(new.index)).argmax(1)]
    assert np.mean(guesses == new) > 0.8


def test_a_tenth_of_the_photographs_swapped(human):
    paths = [sorted((human / "scenes" / name).iterdir())[:100] for name in ("highway", "street")]
    true, wrong = np.arange(200) // 100, np.arange(200) % 10 == 0
    report = svlib.find_label_errors(paths[0] + paths[1], true ^ wrong, progress=False)
    assert f1_score(wrong, report.flagged) >= 0.9


def test_a_crowds_mistakes_against_cleanlab(human):
    from cleanlab.filter import find_label_issues

    def verdicts(y):
        models = [LogisticRegression(C=c, max_iter=300) for c in (0.003, 0.01, 0.03, 0.1)]
        held_out = [cross_val_predict(m, x, y, cv=folds, method="predict_proba") for m in models]
        tuned = min(held_out, key=lambda p: log_loss(y, p))
        return svlib.find_label_errors(x, y).flagged, find_label_issues(y, tuned, n_jobs=1)

    music, folds = pd.read_csv(human / "music.csv"), StratifiedKFold(shuffle=True, random_state=0)
    x, classes = scale(music.filter(like="feature")), pd.Index(sorted(set(music.true)))
    given, true = classes.get_indexer(music.given), classes.get_indexer(music.true)
    ours, theirs = (f1_score(given != true, flags) for flags in verdicts(given))
    our_alarms, their_alarms = (flags.sum() for flags in verdicts(true))
    assert ours >= theirs + 0.03 and our_alarms <= their_alarms
