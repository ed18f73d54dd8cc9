from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

import svlib
from svlib.audit.scratch import judge_images
from svlib.methods import noise_model, plus


def test_posterior_by_hand():
    transition = torch.tensor([[0.9, 0.1], [0.3, 0.7]])
    belief = noise_model.posterior(torch.tensor([[0.2, 0.8]] * 2), torch.tensor([0, 1]), transition)
    assert belief.flatten().tolist() == pytest.approx([18 / 42, 24 / 42, 2 / 58, 56 / 58])


def test_counting_by_hand():
    # Counts [[3, 1], [0, 4]], plus two pseudo-samples a row at the overall rate of 1/8.
    belief, labels = torch.eye(2)[[0] * 4 + [1] * 4], torch.tensor([0] * 3 + [1] * 5)
    expected = torch.tensor([[4.75, 1.25], [0.25, 5.75]]) / 6
    assert torch.allclose(noise_model.count_transitions(belief, labels), expected)


def test_tiny_doubts_do_not_tie():
    doubts = noise_model.doubt(torch.tensor([[1, 1e-12], [1, 1e-15]]), torch.tensor([0, 0]))
    assert doubts[0] > doubts[1] > 0


def test_a_class_that_is_seldom_predicted_gets_a_head_start():
    q, labels = torch.tensor([[0.9, 0.1]] * 10), torch.tensor([0] * 4 + [1] * 6)
    assert noise_model.head_start(q, labels).tolist() == pytest.approx([0.4, 3])


@pytest.mark.parametrize(("classes", "noise", "rate"), [
    (10, "symmetric", 0.0), (10, "symmetric", 0.3), (10, "pair", 0.3), (100, "symmetric", 0.2),
])  # fmt: skip
def test_a_fallible_networks_mistakes_are_not_counted_as_noise(classes, noise, rate):
    torch.manual_seed(0)
    log_q = (5 * torch.randn(8000, classes)).log_softmax(1)
    true = torch.multinomial(log_q.exp(), 1)[:, 0]
    assert (log_q.argmax(1) != true).float().mean() > 0.15
    labels = torch.tensor(svlib.add_noise(true, noise, rate, classes=classes))
    transition = noise_model.fit_noise(log_q, labels)
    assert 1 - transition.diag().mean().item() == pytest.approx(rate, abs=0.04)


@given(st.integers(1, 30), st.integers(2, 6), st.sampled_from([0, 1, 1e4]), st.integers(0, 99))
def test_beliefs_are_probabilities_whatever_the_logits(samples, classes, scale, seed):
    torch.manual_seed(seed)
    method, labels = svlib.SmallVotePlus(samples, classes), torch.randint(classes, (samples,))
    for _ in range(plus.WARM_UP_STEPS + 1):
        logits = scale * (torch.randn(samples, classes) + 3 * torch.eye(classes)[labels])
        assert method.loss(logits, labels, range(samples)).isfinite()
        method.end_epoch()
    assert torch.allclose(method.belief.sum(1), torch.ones(samples))
    assert torch.allclose(method.transition.sum(1), torch.ones(classes))
    assert 0 <= method.noise_rate <= 1


@pytest.mark.parametrize(("changed", "sharpness"), [(0, 2), (20, 1.6), (60, 1)])
def test_a_network_that_changes_its_mind_is_trusted_less(changed, sharpness):
    labels = torch.arange(100) % 4
    method, guesses = svlib.SmallVotePlus(100, 4), labels.clone()
    for epoch in range(1, plus.WARM_UP_STEPS + 1):
        if epoch == plus.WARM_UP_STEPS:
            guesses[:changed] = (guesses[:changed] + 1) % 4
        method.loss(3 * torch.eye(4)[guesses], labels, range(100))
        method.end_epoch()
    assert method.sharpness == pytest.approx(sharpness)
    assert method.transition.equal(torch.eye(4)) == (changed > 50)  # it is still warming up


def test_the_warm_up_is_plain_cross_entropy():
    logits, labels = torch.randn(6, 3), torch.tensor([0, 1, 2] * 2)
    loss = svlib.SmallVotePlus(6, 3).loss(logits, labels, range(6))
    assert torch.allclose(loss, torch.nn.functional.cross_entropy(logits, labels))


@pytest.mark.parametrize(("name", "rate"), [("breast_cancer", 0), ("wine", 0), ("iris", 0.25)])
def test_a_network_that_has_yet_to_learn_does_not_blame_the_labels(name, rate):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)  # few rows, and not scaled
    data = svlib.Data(x[::2], svlib.add_noise(y[::2], "symmetric", rate), x[1::2], y[1::2])
    slow = partial(svlib.build_model, "mlp", x.shape[1:], data.num_classes)  # so never standardised
    runs = svlib.sweep(
        ["standard", "small-vote+"], datasets=data, seeds=range(3), model=slow, store=None
    )
    ends = svlib.summarize(runs, last=1).groupby("method").mean(numeric_only=True)
    assert ends.test_accuracy["small-vote+"] > ends.test_accuracy["standard"] - 0.01
    assert ends.estimated_noise_rate["small-vote+"] < rate + 0.15


def test_it_finds_the_noise_in_a_users_own_loop():
    torch.manual_seed(0)
    true = torch.arange(900) % 3
    x = 5 * torch.eye(3)[true] + torch.randn(900, 3)
    labels = torch.tensor(svlib.add_noise(true, "pair", 0.3))
    net, method = torch.nn.Linear(3, 3), svlib.SmallVotePlus(900, 3)
    optimizer = torch.optim.Adam(net.parameters(), 0.03)
    for _ in range(15):
        for rows in torch.randperm(900).split(64):
            optimizer.zero_grad()
            method.loss(net(x[rows]), labels[rows], rows).backward()
            optimizer.step()
        method.end_epoch()
    assert method.noise_rate == pytest.approx((labels != true).float().mean().item(), abs=0.02)
    assert (method.suggested_labels == true).float().mean() > 0.98
    happened = labels[true == 0].bincount(minlength=3) / 300
    assert torch.allclose(method.transition[0], happened, atol=0.03)


def test_mistakes_in_a_loop_are_named():
    method, labels = svlib.SmallVotePlus(2, 3), torch.tensor([0, 1])
    with pytest.raises(ValueError, match="3 logits"):
        method.loss(torch.zeros(2, 4), labels, [0, 1])
    method.loss(torch.full((2, 3), torch.nan), labels, [0, 1])
    with pytest.raises(RuntimeError, match="end_epoch"):
        method.loss(torch.zeros(2, 3), labels, [0, 1])
    with pytest.raises(FloatingPointError, match="NaN"):
        method.end_epoch()


def test_it_is_the_default_and_ignores_a_stated_noise_rate():
    data = svlib.load_dataset("mnist5k", "pair", 0.4)
    default = svlib.train(data, preset="smoke")
    told = svlib.train(data, "small-vote+", "smoke", noise_rate=0.9)
    assert default.selector.scores.equal(told.selector.scores)


def test_digits_are_judged_and_unlabelled_ones_get_a_suggestion():
    data = svlib.load_dataset("mnist5k", "symmetric", 0.1, train_size=1500)
    labels = np.where(np.arange(1500) < 100, -1, data.y_train)
    guesses = judge_images(data.x_train, labels, 10).argmax(1)
    assert (guesses == data.y_true)[:100].mean() > 0.85
    assert (guesses == data.y_true)[100:].mean() > 0.97


@pytest.mark.full
@pytest.mark.parametrize(("noise", "rate"), [("symmetric", 0), ("symmetric", 0.7), ("pair", 0.4)])
def test_the_rate_is_found_on_real_digits(noise, rate):
    data = svlib.load_dataset("mnist5k", noise, rate, seed=21)
    end = svlib.train(data, seed=21).history.iloc[-1]
    assert end.estimated_noise_rate == pytest.approx(data.noise_rate, abs=0.03 if rate else 0.01)
    assert end.test_accuracy > 0.92


@pytest.mark.full
def test_under_the_heaviest_noise_no_class_swallows_the_rest():
    data = svlib.load_dataset("mnist5k", "symmetric", 0.8, seed=21)
    ours, plain = (svlib.train(data, m, seed=21).rows[-1] for m in ("small-vote+", "standard"))
    assert ours["test_accuracy"] > plain["test_accuracy"]


@pytest.mark.full
def test_a_weak_network_is_not_led_astray_by_its_own_beliefs(needs):
    needs("cifar10.npz")
    data = svlib.load_dataset("cifar10", "symmetric", 0.3, 21, train_size=5000, test_size=1000)
    ours, plain = (svlib.train(data, m, seed=21).rows[-1] for m in ("small-vote+", "standard"))
    assert ours["test_accuracy"] > plain["test_accuracy"] - 0.01
    assert ours["estimated_noise_rate"] == pytest.approx(data.noise_rate, abs=0.08)


@pytest.mark.full
def test_a_rare_class_is_not_flagged_wholesale():
    data = svlib.load_dataset("mnist5k")
    rare = np.flatnonzero(data.y_true == 7)
    x, true = (np.delete(array, rare[8:], 0) for array in (data.x_train, data.y_true))
    labels = svlib.add_noise(true, "symmetric", 0.1, seed=21)
    scores = svlib.train(svlib.Data(x, labels), seed=21).selector.scores.cpu().numpy()
    assert (scores[(true == 7) & (labels == 7)] > 0.5).mean() < 0.5


@pytest.mark.full
def test_among_a_hundred_classes_the_neighbours_mistakes_are_not_taken_for_noise(needs):
    needs("cifar100-lossy.npz")
    data = svlib.load_dataset("cifar100-lossy", train_size=10_000)
    guesses = judge_images(data.x_train, data.y_train, 100, seed=21).argmax(1)
    assert (guesses != data.y_train).mean() < 0.04


@pytest.mark.full
def test_the_labels_of_a_small_set_of_photographs_are_not_memorised(needs):
    needs("cifar10.npz")
    data = svlib.load_dataset("cifar10", "symmetric", 0.2, 21, train_size=2_000)
    flagged = judge_images(data.x_train, data.y_train, 10, seed=21).argmax(1) != data.y_train
    assert flagged[data.is_noisy].mean() > 0.5 and flagged[~data.is_noisy].mean() < 0.1


def test_a_network_that_has_learnt_the_noise_itself_does_not_hide_it():
    torch.manual_seed(0)
    true = torch.arange(10_000) % 10
    hedged = torch.tensor(svlib.transition_matrix("pair", 0.4, 10))[true].float() + 1e-4
    log_q = (hedged.log() + 0.1 * torch.randn(10_000, 10)).log_softmax(1)
    labels = torch.multinomial(log_q.exp(), 1)[:, 0]
    assert noise_model.plain_confusions(log_q, labels)[3, 4] > 0.2
    assert noise_model.plain_confusions(log_q, true).max() < 0


@pytest.mark.full
def test_pair_noise_is_found_when_there_is_data_enough_to_learn_it(needs):
    needs("mnist.npz")
    data = svlib.load_dataset("mnist", "pair", 0.4, train_size=10_000, test_size=500)
    end = svlib.train(data, epochs=14).history.iloc[-1]
    assert end.estimated_noise_rate == pytest.approx(data.noise_rate, abs=0.03)
