"""Small data for the tests, and one seeded profile for every property test."""

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import svlib
from svlib.data import catalogue

REAL = catalogue.data_folder()  # before any test points $SVLIB_DATA elsewhere

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def blobs():
    """Three well-parted classes of rows, with 30% symmetric noise."""
    rng = np.random.default_rng(0)
    y = np.arange(160) % 3
    x = 3 * np.eye(3, 5)[y] + rng.normal(size=(160, 5))
    given = svlib.add_noise(y[:100], "symmetric", 0.3)
    return svlib.Data(x[:100], given, x[100:], y[100:], y[:100])


@pytest.fixture
def squares():
    """8 x 8 colour images, whose class is their brightest channel. 30% of labels are wrong."""
    rng = np.random.default_rng(0)
    y = np.arange(80) % 3
    x = (rng.integers(0, 200, (80, 8, 8, 3)) + 50 * np.eye(3)[y, None, None]).astype(np.uint8)
    given = svlib.add_noise(y[:65], "symmetric", 0.3)
    return svlib.Data(x[:65], given, x[65:], y[65:], y[:65])


@pytest.fixture
def fit():
    """`svlib.train`, sized for the data above."""

    def train(data, method="small-vote", **options):
        model = "mlp" if len(data.x_train.shape) == 2 else "small-cnn"
        usual = {"preset": "smoke", "model": model, "batch_size": 16, "o2u_batch_size": 8}
        return svlib.train(data, method, **usual | {"progress": False, "device": "cpu"} | options)

    return train


@pytest.fixture
def needs():
    """Skips the test unless these real files are in $SVLIB_DATA. Returns the first one's path."""

    def check(*names):
        if missing := [name for name in names if not (REAL / name).exists()]:
            pytest.skip(f"{REAL} lacks {missing}")
        return REAL / names[0]

    return check


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    """An empty $SVLIB_DATA."""
    monkeypatch.setenv("SVLIB_DATA", str(folder := tmp_path / "data"))
    folder.mkdir()
    return folder


@pytest.fixture
def clothing1m(data_folder):
    """Twelve photographs in Clothing1M's layout. Photograph n is grey 20 n, with a red border."""
    root = data_folder / "clothing1m"
    paths = [f"images/{n % 2}/0{n % 3}/{n},{n + 100}.jpg" for n in range(12)]
    for n, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        image = Image.new("RGB", (300, 400), "red")
        image.paste((20 * n,) * 3, (8, 10, 292, 390))
        image.save(root / path, quality=95)
    lists = {
        "noisy_label_kv": [f"{path} {n}" for n, path in enumerate(paths[:8])][::-1],
        "clean_label_kv": [f"{path} {n % 2}" for n, path in enumerate(paths)][6:],
        "noisy_train_key_list": paths[:6],
        "clean_val_key_list": paths[6:9],
        "clean_test_key_list": paths[9:],
        "category_names_eng": [f"Garment {n}" for n in range(14)],
    }
    for name, lines in lists.items():
        (root / f"{name}.txt").write_text("\n".join(lines) + "\n")
    return root
