"""Training on a folder of photographs. An untrained timm network stands in for the weights."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import svlib

COLOURS = ["blue", "lime", "red"]


@pytest.fixture
def photos(tmp_path):
    for split, count in [("train", 6), ("val", 2)]:
        for colour in COLOURS:
            (folder := tmp_path / "photos" / split / colour).mkdir(parents=True)
            for n in range(count):
                Image.new("RGB", (30 + n, 20), colour).save(folder / f"{n}.png")
    return tmp_path / "photos"


@pytest.fixture
def weights(monkeypatch):
    def create(name, **_):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return real("test_resnet", num_classes=0)

    real = timm.create_model
    monkeypatch.setattr(timm, "create_model", create)
    return create("")


def test_what_cannot_be_learnt_from_is_named_before_training(photos):
    (photos / "train/red/torn.jpg").write_bytes(b"\xff\xd8")
    Image.new("RGB", (9, 9)).save(photos / "loose.png")
    with pytest.warns(UserWarning, match=r"loose.png \(no class\).*train/red/torn.jpg"):
        data = svlib.Data.from_folder(photos)
    assert data.class_names == tuple(COLOURS)
    assert (len(data.y_train), data.y_val.tolist()) == (18, [0, 0, 1, 1, 2, 2])


def test_a_folder_is_fine_tuned_and_predicts_new_files(photos, weights, tmp_path):
    run = svlib.train(photos, checkpoint=tmp_path / "run", batch_size=6, epochs=5, progress=False)
    assert run.settings.model == "resnet18.a1_in1k" and run.settings.lr < 1e-4
    logits = run.predict([photos / "val" / colour / "0.png" for colour in COLOURS])
    assert logits.argmax(1).tolist() == [0, 1, 2] and "val_accuracy" in run.history
    pairs = zip(run.model.net.parameters(), weights.parameters(), strict=True)
    changed = [not torch.equal(now.cpu(), before) for now, before in pairs]
    assert changed[-1] and not changed[0]
    red = torch.tensor([1.0, 0, 0]).view(1, 3, 1, 1).expand(1, 3, 168, 168)
    assert torch.allclose(svlib.load_run(tmp_path / "run").model(red), logits[2], atol=0.1)


def test_a_timm_model_gets_its_own_normalisation_and_takes_small_grey_images(weights):
    net, seen = svlib.build_model("test_resnet.r160_in1k", (8, 8, 1), 3), []
    net.net.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert net(torch.ones(2, 1, 8, 8)).shape == (2, 3)
    mean, std = (np.array(weights.pretrained_cfg[key]) for key in ("mean", "std"))
    assert seen[0].shape == (2, 3, 160, 160)
    assert seen[0][0, :, 0, 0].numpy() == pytest.approx((1 - mean) / std)


def test_wrong_names_are_refused(photos):
    with pytest.raises(ValueError, match="Unknown model 'resnet50'.*resnet18.a1_in1k"):
        svlib.train(photos, model="resnet50")
    with pytest.raises(RuntimeError, match="Could not load the pretrained weights of 'no.such'"):
        svlib.train(photos, model="no.such")
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        svlib.train("mnist5k")
