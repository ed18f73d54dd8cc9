import numpy as np
import pytest

from svlib import add_noise, noise, transition_matrix

LABELS = np.arange(20_000) % 10
CIFAR10 = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def flips(names):
    matrix = transition_matrix("asymmetric", 1, names)
    return {names[i]: names[j] for i, j in enumerate(matrix.argmax(1)) if i != j}


def test_matrices_by_hand():
    symmetric = [[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]]
    np.testing.assert_allclose(transition_matrix("symmetric", 0.4, 3), symmetric)
    pair = [[0.6, 0.4, 0], [0, 0.6, 0.4], [0.4, 0, 0.6]]
    np.testing.assert_allclose(transition_matrix("pair", 0.4, np.int64(3)), pair)


def test_asymmetric_noise_follows_look_alikes():
    assert flips(list("0123456789")) == {"7": "1", "2": "7", "3": "8", "5": "6", "6": "5"}
    assert flips(CIFAR10) == {
        "truck": "automobile", "bird": "airplane", "cat": "dog", "dog": "cat", "deer": "horse",
    }  # fmt: skip


def test_cifar100_noise_goes_round_each_superclass():
    after = flips(sorted(noise._CIFAR100_SUPERCLASSES.replace(",", " ").split()))
    assert len(after) == len(set(after.values())) == 100
    assert (after["beaver"], after["whale"]) == ("dolphin", "beaver")


@pytest.mark.parametrize("kind", ["symmetric", "pair", "asymmetric"])
def test_labels_follow_their_matrix(kind):
    matrix, noisy = transition_matrix(kind, 0.4, 10), add_noise(LABELS, kind, 0.4)
    counted = np.bincount(10 * LABELS + noisy, minlength=100).reshape(10, 10) / 2000
    np.testing.assert_allclose(counted, matrix, atol=0.035)
    assert not counted[matrix == 0].any()
    assert (add_noise(LABELS, matrix) == noisy).all()


@pytest.mark.parametrize("kind", noise.KINDS)
def test_noise_is_seeded_and_leaves_its_input_alone(kind):
    labels, images = LABELS[:500].copy(), np.random.default_rng(0).integers(0, 256, (500, 4, 4))
    first, again, other = (add_noise(labels, kind, 0.4, s, images=images) for s in (1, 1, 2))
    assert (first == again).all() and (first != other).any() and (labels == LABELS[:500]).all()
    assert (add_noise(labels, kind, 0, images=images) == labels).all()


def test_instance_noise_depends_on_the_image():
    looks = np.random.default_rng(0).integers(0, 256, (8, 32, 32))
    look, labels = np.arange(4000) % 8, np.zeros(4000, dtype=int)
    noisy = add_noise(labels, "instance", 0.4, classes=np.array(CIFAR10), images=looks[look])
    assert (noisy > 0).mean() == pytest.approx(0.4, abs=0.03)
    counts = np.array([np.bincount(noisy[look == n], minlength=10)[1:] for n in range(8)])
    assert counts.max(1).sum() > 0.7 * counts.sum()  # one image goes mostly to one wrong class
    assert len(set(counts.argmax(1))) > 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((LABELS, "symetric", 0.4), "Did you mean 'symmetric'"),
        ((LABELS, "pair", 40), "40% is 0.4"),
        ((LABELS, "pair"), "noise_rate"),
        ((LABELS, "pair", 0.4, 0, 5), "label 9, but only 5"),
        ((LABELS, np.eye(3)), "10 x 10"),
        ((LABELS, np.ones((10, 10))), "sum to 1"),
        ((LABELS, "instance", 0.4), "images="),
        (([0, 1, 2], "asymmetric", 0.4), "digits and CIFAR"),
        (([0, 0], "symmetric", 0.4), "number of classes"),
        ((["cat", "dog"], "pair", 0.4), "class numbers"),
        (([-1, 1], "pair", 0.4), "class numbers"),
    ],
)
def test_slips_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        add_noise(*arguments)


def test_one_stray_label_is_refused_before_a_matrix_is_built():
    with pytest.raises(ValueError, match="label 99999, but only 3 different"):
        add_noise([0, 1, 99999], "symmetric", 0.2)
