"""Folders, arrays and Datasets of images. A tiny network stands in for the pretrained one."""

import base64

import joblib
import numpy as np
import pytest
import timm
import torch
from PIL import Image

import svlib
from svlib.audit import find
from svlib.audit.photos import Folder, Pictures, embed
from svlib.data.images import list_folder, read_image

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


@pytest.mark.filterwarnings("ignore:No font")
def test_a_messy_folder(backbone, folder, capsys):
    (folder / "青/scan.pdf").touch()
    with pytest.warns(UserWarning, match="青/scan.pdf.*青/broken.jpg"):
        report = svlib.find_label_errors(folder)
    assert "Reading images" in capsys.readouterr().err
    assert len(report) == 93 and list(report.attrs["unreadable"]) == ["青/broken.jpg"]
    numbers = sorted(int(name.split("é")[1][:2]) for name in report.index[report.flagged])
    assert numbers == list(range(0, 90, 10))
    assert report.loc["青/broken.jpg"].isna().tolist() == [False, True, True, False, True]
    assert report.suggested_label["loose.png"] == report.given_label["grün/nested/a.png"] == "grün"
    figure = svlib.plot_suspects(report, folder, count=6)
    assert all("given" in ax.get_title() and len(ax.images) for ax in figure.axes)
    figure.canvas.draw()


def test_whole_numbers_are_captioned_as_such(backbone):
    figure = svlib.plot_suspects(svlib.find_label_errors(PIXELS, GIVEN), PIXELS, count=6)
    pairs = {f"given: {(k + 1) % 3}\nsuggested: {k}" for k in range(3)}
    assert {ax.get_title().rpartition("\n")[0] for ax in figure.axes} <= pairs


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
    def judge(images, labels, classes, seed, progress):
        assert np.array_equal(images, PIXELS[..., :1])
        return np.eye(classes)[TRUE]

    monkeypatch.setattr(find, "judge_images", judge)
    report = svlib.find_label_errors(PIXELS[..., 0].reshape(shape), GIVEN)
    assert report.flagged.tolist() == list(GIVEN != TRUE)


def test_bad_images_name_their_cause():
    with pytest.raises(ValueError, match="Image 0 holds infinite"):
        svlib.find_label_errors(PIXELS + np.inf, GIVEN)
    with pytest.raises(ValueError, match="1, 3 or 4 channels"):
        svlib.find_label_errors(np.zeros((4, 9, 9, 9)), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="90 samples but 89 labels"):
        svlib.find_label_errors(PIXELS, GIVEN[1:])


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_folder_from_scratch(folder, monkeypatch):
    def judge(images, labels, classes, seed, progress):
        assert images.shape == (92, 32, 32, 3) and not progress
        return np.eye(classes)[images.mean((1, 2)).argmax(1)]

    monkeypatch.setattr(find, "judge_images", judge)
    report = svlib.find_label_errors(folder, backbone="scratch", progress=False)
    assert report.suggested_label["loose.png"] == "grün"


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    "classes",
    [
        {"Train/cat/1.jpg": "cat", "test/2.jpg": None, "val/dog/3.jpg": "dog"},
        {"archive/cat/1.jpg": "cat", "archive/dog/2.jpg": "dog"},
        {"plane/jet/1.jpg": "plane", "train/steam/2.jpg": "train"},
    ],
)
def test_which_folders_are_classes(tmp_path, classes):
    touch(tmp_path, *classes)
    assert list_folder(tmp_path) == (classes, {})


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "data/cat/1.jpg", "data/dog/2.jpg", "elsewhere/3.jpg")
    (tmp_path / "data/cat/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "data")
    assert list(Folder(tmp_path / "data").index) == ["cat/1.jpg", "cat/more/3.jpg", "dog/2.jpg"]


RAMP = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [
        ("png", (RAMP * 257).astype("u2")),
        ("pgm", (RAMP * 257).astype("u2")),
        ("tif", (RAMP * 16).astype("u2")),
        ("tif", (RAMP * 10**6).astype("i4")),
        ("tif", (RAMP / 255).astype("f4")),
        ("tif", (280 + RAMP / 10).astype("f4")),
        ("tif", np.where(RAMP == 1, -9999, RAMP / 255).astype("f4")),
        ("tif", np.where(RAMP == 1, np.nan, RAMP / 255).astype("f4")),
    ],
)
def test_deep_files_keep_their_contrast(tmp_path, suffix, pixels):
    Image.fromarray(pixels).save(path := tmp_path / f"a.{suffix}")
    assert np.abs(read_image(path, 16)[..., 0] - RAMP).max() <= 1


def test_a_code_for_no_data_flattens_no_image():
    images = PIXELS / 255
    images[0, 0, 0] = -9999
    assert np.array_equal(Pictures(images).pixels(7), PIXELS[7])


def test_a_jpeg_past_pillows_limit_is_read(tmp_path, monkeypatch):
    Image.new("RGB", (400, 300), "white").save(tmp_path / "a.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20_000)
    assert read_image(tmp_path / "a.jpg", 8).min() == 255
    Image.new("RGB", (400, 300)).save(tmp_path / "a.png")  # which would be decoded whole
    with pytest.raises(Image.DecompressionBombError):
        read_image(tmp_path / "a.png", 8)


RED_HEIC = (
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAX1tZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAACJpbG9jAAAAAERAAAEAAQAAAAABoQABAAAAAAAAAB0AAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABo"
    "dmMxAAAAAA5waXRtAAAAAAABAAAA/WlwcnAAAADdaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEA"
    "GEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAA"
    "AwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAAB"
    "AAAAMAAAAAEAAAAAAAAAAv////AAAAACAAAAEHBpeGkAAAAAAwgICAAAABhpcG1hAAAAAAAAAAEAAQWBAgMFhAAAACVt"
    "ZGF0AAAAGSgBrxOA9SeBP//gpUf/utZ4fg8Lfnny1PA="
)


def test_a_phones_heic_file_is_read(tmp_path):
    (tmp_path / "a.HEIC").write_bytes(base64.b64decode(RED_HEIC))
    assert read_image(tmp_path / "a.HEIC", 8)[4, 4] == pytest.approx([200, 30, 30], abs=3)


def test_dinov2_runs_small_under_any_name(monkeypatch):
    options = {"num_classes": 0, "depth": 3, "embed_dim": 12}
    model = timm.create_model("vit_small_patch14_dinov2", **options)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: model)
    assert embed(Pictures(PIXELS[:2]), "local-dir:copy", progress=False).shape == (2, 24)
    assert model.patch_embed.img_size == (168, 168)


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_classifier_on_a_folder(backbone, folder, capsys):
    model = svlib.SmallVoteClassifier(progress=False).fit(folder)
    joblib.dump(model, folder / ".model")
    model, paths = joblib.load(folder / ".model"), sorted(folder.glob("*/é*"), key=lambda p: p.name)
    assert model.predict(paths).tolist() == [CLASSES[k] for k in TRUE]
    assert model.predict(list(map(str, paths[:1]))).tolist() == [CLASSES[0]]
    assert model.predict(PIXELS).tolist() == [CLASSES[k] for k in TRUE]
    assert model.report_.flagged.sum() == 9 and capsys.readouterr().err == ""
    with pytest.raises(ValueError, match="Could not read"):
        model.predict(folder)
    with pytest.raises(ValueError, match="Pass images"):
        model.predict(["a text"])
