"""Folders, arrays and Datasets of images. A tiny network stands in for the pretrained one."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.metrics import f1_score

import svlib
from svlib.audit import find
from svlib.audit.photos import Pictures

TRUE = np.arange(90) % 3
GIVEN = np.where(np.arange(90) % 10 == 0, (TRUE + 1) % 3, TRUE)
PIXELS = np.random.default_rng(0).integers(0, 56, (90, 10, 12, 3))
PIXELS = (PIXELS + 200 * np.eye(3)[TRUE, None, None]).astype(np.uint8)
CLASSES = ["$rot$", "grün", "青"]


@pytest.fixture
def backbone(monkeypatch):
    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
    model.pretrained_cfg = {"input_size": (3, 8, 8), "mean": [0.5] * 3, "std": [0.5] * 3}
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: model)


@pytest.fixture
def folder(tmp_path):
    for name in [*CLASSES, "grün/nested", ".ipynb_checkpoints", "__MACOSX"]:
        (tmp_path / name).mkdir()
    kinds = [("JPG", "RGB"), ("png", "RGBA"), ("jpeg", "CMYK"), ("gif", "P"), ("webp", "RGB")]
    for n, (pixels, label) in enumerate(zip(PIXELS, GIVEN, strict=True)):
        suffix, mode = kinds[n % 5]
        image = Image.fromarray(pixels).resize((20 + n, 30)).convert(mode)
        image.save(tmp_path / CLASSES[label] / f"é{n:02}.{suffix}")
    for name in ["loose.png", "grün/nested/a.png", ".ipynb_checkpoints/a.png", "__MACOSX/a.png"]:
        Image.fromarray(PIXELS[1]).save(tmp_path / name)
    for name in [".DS_Store", "青/Thumbs.db", "青/._a.jpg", "青/broken.jpg"]:
        (tmp_path / name).write_bytes(b"not an image")
    return tmp_path


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_messy_folder(backbone, folder, capsys):
    with pytest.warns(UserWarning, match="青/broken.jpg"):
        report = svlib.find_label_errors(folder)
    assert "93/93" in capsys.readouterr().err
    assert len(report) == 93 and list(report.attrs["unreadable"]) == ["青/broken.jpg"]
    numbers = sorted(int(name.split("é")[1][:2]) for name in report.index[report.flagged])
    assert numbers == list(range(0, 90, 10))
    assert report.loc["青/broken.jpg"].isna().tolist() == [False, True, True, False]
    assert report.suggested_label["loose.png"] == report.given_label["grün/nested/a.png"] == "grün"
    figure = svlib.plot_suspects(report, folder, count=6)
    assert all("given" in ax.get_title() and len(ax.images) for ax in figure.axes)
    figure.canvas.draw()


def test_an_empty_or_missing_folder(tmp_path):
    with pytest.raises(ValueError, match="empty of images"):
        svlib.find_label_errors(tmp_path)
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        svlib.find_label_errors(tmp_path / "nowhere")


def test_missing_weights_say_what_to_pass(folder):
    with pytest.raises(RuntimeError, match="Could not load.*backbone='scratch'"):
        svlib.find_label_errors(folder, backbone="no-such-network")


FIRST = torch.tensor(PIXELS).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    "images",
    [
        PIXELS, PIXELS / 255, PIXELS.astype(float), FIRST, FIRST / 127.5 - 1,
        [Image.fromarray(pixels) for pixels in PIXELS],
        torch.utils.data.TensorDataset(FIRST / 255, torch.tensor(GIVEN)),
    ],
)  # fmt: skip
def test_every_layout_gives_the_same_pixels(backbone, images):
    assert np.array_equal(Pictures(images).pixels(7), PIXELS[7])
    y = None if isinstance(images, torch.utils.data.Dataset) else GIVEN
    report = svlib.find_label_errors(images, y, progress=False)
    assert report.flagged.tolist() == list(GIVEN != TRUE)
    assert report.given_label.tolist() == list(GIVEN)


@pytest.mark.parametrize("shape", [(90, 10, 12), (90, 10, 12, 1), (90, 1, 10, 12)])
def test_small_grey_images_need_no_weights(monkeypatch, shape):
    def judge(images, labels, classes, seed):
        assert np.array_equal(images, PIXELS[..., :1])
        return np.eye(classes)[TRUE]

    monkeypatch.setattr(find, "judge_images", judge)
    report = svlib.find_label_errors(PIXELS[..., 0].reshape(shape), GIVEN)
    assert report.flagged.tolist() == list(GIVEN != TRUE)


@pytest.mark.filterwarnings("ignore:Could not read")
def test_a_folder_from_scratch(folder):
    report = svlib.find_label_errors(folder, backbone="scratch")
    assert report.suggested_label["loose.png"] == "grün"


def test_bad_images_name_their_cause():
    with pytest.raises(ValueError, match="Image 0 holds infinite"):
        svlib.find_label_errors(PIXELS + np.inf, GIVEN)
    with pytest.raises(ValueError, match="1, 3 or 4 channels"):
        svlib.find_label_errors(np.zeros((4, 9, 9, 9)), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="90 samples but 89 labels"):
        svlib.find_label_errors(PIXELS, GIVEN[1:])


@pytest.mark.full
def test_the_real_backbone_finds_swapped_labels():
    data = svlib.load_dataset("cifar10")
    true = np.asarray(data.y_test[-400:])
    given = svlib.add_noise(true, "symmetric", 0.1)
    report = svlib.find_label_errors(data.x_test[-400:], given)
    assert f1_score(given != true, report.flagged) > 0.8
