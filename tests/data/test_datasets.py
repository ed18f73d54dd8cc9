import shutil
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
import torch
import torchvision

import svlib
from svlib.data import catalogue
from svlib.data.images import ImageFiles

ROWS, LABELS = np.zeros((4, 2)), [0, 1, 0, 1]
IMAGES = np.arange(6 * 28 * 28).reshape(6, 28, 28).astype(np.uint8)


def offline(*args, **kwargs):
    raise URLError("no network")


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(torchvision.datasets.utils, "download_url", offline)
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)


def hand_out(path, **more):
    np.savez(path, x_train=IMAGES, y_train=np.arange(6), x_test=IMAGES[:2], y_test=[0, 1], **more)


def test_mnist5k_is_balanced_and_only_its_training_labels_get_noise():
    clean, data = svlib.load_dataset(), svlib.load_dataset("mnist5k", "pair", 0.4)
    assert data.x_train.shape == (4000, 28, 28, 1) and data.x_train.dtype == np.uint8
    assert set(np.bincount(data.y_true)) == {400} and set(np.bincount(data.y_test)) == {100}
    assert (data.y_true == clean.y_train).all() and (data.y_test == clean.y_test).all()
    assert data.noise_rate == pytest.approx(0.4, abs=0.02) and clean.noise_rate == 0
    assert not {x.tobytes() for x in data.x_train} & {x.tobytes() for x in data.x_test}
    clean.x_train[:] = 0  # a user's edit must not reach the next load
    assert svlib.load_dataset().x_train.any()


def test_a_subset_keeps_its_rows_together_whatever_the_seed():
    whole = svlib.load_dataset("mnist5k", "pair", 0.4, seed=1)
    part = svlib.load_dataset("mnist5k", "pair", 0.4, seed=1, train_size=50, test_size=20)
    place = {x.tobytes(): n for n, x in enumerate(whole.x_train)}
    rows = [place[x.tobytes()] for x in part.x_train]
    assert (len(rows), len(part.y_test)) == (50, 20)
    assert (part.y_train == whole.y_train[rows]).all() and (part.y_true == whole.y_true[rows]).all()
    assert (svlib.load_dataset(seed=2, train_size=50).x_train == part.x_train).all()


def test_an_npz_is_a_dataset(data_folder):
    hand_out(data_folder / "birds.npz", class_names=list("abcdefg"))
    data = svlib.load_dataset("birds", np.roll(np.eye(7), 1, axis=1))
    assert data.y_train.tolist() == [1, 2, 3, 4, 5, 6] and data.class_names == tuple("abcdefg")
    np.savez(data_folder / "half.npz", x_train=IMAGES)
    with pytest.raises(ValueError, match="lacks the arrays y_train, x_test, y_test"):
        svlib.load_dataset("half")
    with pytest.raises(ValueError, match="Did you mean 'birds'.*mnist5k"):
        svlib.load_dataset("bird")


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_torchvisions_own_files_are_read(data_folder, name):
    (raw := data_folder / catalogue.TORCHVISION[name] / "raw").mkdir(parents=True)
    for part in ("train", "t10k"):
        images = struct.pack(">4i", 2051, 6, 28, 28) + IMAGES.tobytes()
        (raw / f"{part}-images-idx3-ubyte").write_bytes(images)
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i6B", 2049, 6, *range(6)))
    data = svlib.load_dataset(name)
    assert (data.x_train[..., 0] == IMAGES).all() and data.y_test.tolist() == list(range(6))
    assert data.class_names[1] == ("1" if name == "mnist" else "Trouser")


@pytest.mark.parametrize("name", catalogue.TORCHVISION)
def test_a_failed_download_says_what_to_put_where(data_folder, name):
    with pytest.raises(OSError, match=f"{name}.npz") as error:
        svlib.load_dataset(name)
    assert str(data_folder) in str(error.value)


def test_human_labels_must_line_up_and_run_no_code(data_folder):
    hand_out(data_folder / "cifar10.npz")
    with pytest.raises(OSError, match="Save it as .*CIFAR-10_human.pt"):
        svlib.load_dataset("cifar10", "worst")
    torch.save({"clean_label": torch.arange(6).flip(0)}, file := data_folder / "CIFAR-10_human.pt")
    with pytest.raises(ValueError, match="original order"):
        svlib.load_dataset("cifar10", "worst")
    torch.save({"clean_label": torch.arange(6), "worse_label": torch.ones(6, dtype=int)}, file)
    assert svlib.load_dataset("cifar10", "worst").is_noisy.tolist() == [1, 0, 1, 1, 1, 1]
    torch.save({"clean_label": Path("any object")}, file)
    with pytest.raises(Exception, match="Weights only load failed"):
        svlib.load_dataset("cifar10", "worst")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"noise": "pair", "noise_rate": 40}, "40% is 0.4"),
        ({"noise": "pairs", "noise_rate": 0.4}, "Did you mean 'pair'"),
        ({"noise_rate": 0.4}, "needs a kind of noise"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_request_is_refused_before_the_download(data_folder, options, words):
    with pytest.raises(ValueError, match=words):
        svlib.load_dataset("cifar10", **options)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((ROWS, LABELS[:3]), "4 samples, but y_train has 3"),
        ((ROWS, list("abab")), "class numbers"),
        ((ROWS, None), "y_train must be"),
        ((ROWS, [0, 1, 2, 10**9]), "under 100000"),
        ((np.zeros((4, 3, 8, 8), np.uint8), LABELS), "height, width, channels"),
        ((np.zeros((4, 8, 8, 3)), LABELS), "uint8 images"),
        ((ROWS, LABELS, np.zeros((4, 3)), LABELS), "unlike x_train"),
        (([[0, 1], [np.nan, 1]], [0, 1]), "Row 1 of x_train holds NaN"),
        ((ROWS, LABELS, ROWS + np.inf, LABELS), "Row 0 of x_test"),
    ],
)
def test_bad_data_is_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        svlib.Data(*arguments)


@pytest.mark.parametrize("lists", [".", "annotations"])
def test_clothing1m_is_resized_cropped_and_labelled_by_path(clothing1m, lists):
    (clothing1m / lists).mkdir(exist_ok=True)
    for path in list(clothing1m.glob("*.txt")):
        path.rename(clothing1m / lists / path.name)
    data = svlib.load_dataset("clothing1m")
    assert data.x_train.shape == (6, 224, 224, 3) and data.num_classes == 14 and data.y_true is None
    assert data.y_train.tolist() == list(range(6))
    assert (data.y_val.tolist(), data.y_test.tolist()) == ([0, 1, 0], [1, 0, 1])
    assert np.abs(data.x_test.read(0) - 180.0).max() < 12  # the crop has cut the red border off


def test_clothing1m_streams(clothing1m, monkeypatch):
    reads, read = [], ImageFiles.read
    monkeypatch.setattr(ImageFiles, "read", lambda *a: reads.append(a[1]) or read(*a))
    data = svlib.load_dataset("clothing1m")
    assert not reads

    class Watch(svlib.Selector):
        def choose(self, losses, indices):
            ahead.append(len(reads) - int(self.seen.sum()))
            return super().choose(losses, indices)

    ahead = []  # with `flip`, a few files would first be read to see whether they are grey
    svlib.train(data, selector=Watch, model="small-cnn", epochs=1, batch_size=2, flip=False)
    assert len(ahead) == 3 and max(ahead) <= 2  # one batch is decoded ahead, and no more


def test_clothing1m_gives_table_2(clothing1m):
    options = {"epochs": 2, "window": 1, "batch_size": 6, "lr": 0.001, "store": None}
    table = svlib.sweep("small-vote", "none", "clothing1m", preset="paper", **options)
    assert table.error.isna().all() and set(table.model) == {"resnet18"}
    (row,) = svlib.best_and_last(table).itertuples()
    assert row.best == table.test_accuracy[table.val_accuracy.idxmax()]
    assert row.last == table.test_accuracy[1]


def test_a_faulty_clothing1m_is_named(clothing1m):
    with pytest.raises(ValueError, match="leave noise= out"):
        svlib.load_dataset("clothing1m", "pair", 0.4)
    (clothing1m / "images/0/00/0,100.jpg").unlink()
    with pytest.raises(FileNotFoundError, match="0,100.jpg"):
        svlib.load_dataset("clothing1m")
    shutil.rmtree(clothing1m)
    with pytest.raises(FileNotFoundError, match="on request"):
        svlib.load_dataset("clothing1m")


@pytest.mark.full
def test_real_mnist_is_the_same_through_torchvision(needs, monkeypatch, tmp_path):
    originals = needs("MNIST", "mnist.npz")
    from_npz = svlib.load_dataset("mnist")
    (tmp_path / "MNIST").symlink_to(originals)
    monkeypatch.setenv("SVLIB_DATA", str(tmp_path))
    assert svlib.load_dataset("mnist").fingerprint() == from_npz.fingerprint()
    assert from_npz.x_train.shape == (60_000, 28, 28, 1)


@pytest.mark.full
@pytest.mark.parametrize(
    ("noise", "published"), [("aggregate", 0.0901), ("random1", 0.1723), ("worst", 0.4021)]
)
def test_real_cifar10n_has_its_published_noise_rates(needs, noise, published):
    needs("cifar10.npz", "CIFAR-10_human.pt")
    assert svlib.load_dataset("cifar10", noise).noise_rate == pytest.approx(published, abs=5e-4)


@pytest.mark.full
def test_real_cifar100_takes_asymmetric_noise_but_a_reordered_copy_refuses_cifar100n(needs):
    needs("cifar100-lossy.npz", "CIFAR-100_human.pt")
    data = svlib.load_dataset("cifar100-lossy", "asymmetric", 0.4)
    assert data.noise_rate == pytest.approx(0.4, abs=0.01)
    with pytest.raises(ValueError, match="original order"):
        svlib.load_dataset("cifar100-lossy", "noisy100")


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04cut", b"a text"])
def test_a_damaged_file_is_named(data_folder, content):
    (data_folder / "mine.npz").write_bytes(content)
    with pytest.raises(ValueError, match="mine.npz is damaged"):
        svlib.load_dataset("mine")


def test_one_stray_label_is_refused_before_it_fills_the_memory():
    with pytest.raises(ValueError, match="label 99999, but only 3 different"):
        svlib.Data(np.eye(3), [0, 1, 99_999])
    assert svlib.Data(np.eye(3), [0, 1, 99]).num_classes == 100  # a small part of CIFAR-100, say


def test_parallel_runs_download_one_at_a_time(data_folder, monkeypatch):
    inside, most = [], []

    def download(*args, **kwargs):
        inside.append(1)
        time.sleep(0.05)
        most.append(len(inside))
        inside.pop()
        return SimpleNamespace(data=np.zeros((2, 4, 4), np.uint8), targets=[0, 1])

    monkeypatch.setattr(torchvision.datasets, "MNIST", download)
    with ThreadPoolExecutor(3) as pool:
        assert len(list(pool.map(svlib.load_dataset, ["mnist"] * 3))) == 3
    assert most == [1] * 6
