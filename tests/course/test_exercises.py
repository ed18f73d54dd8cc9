"""Every exercise's check, tried with right and wrong answers, without the rest of its notebook.

To add a notebook, add to CASES its name, the code that stands in for its body, and an `Answers`
for each exercise. An answer is code that runs after the blank exercise cell.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import student_copies
import torch
from book import NOTEBOOKS, read, tagged

import svlib
from svlib import course, experiments, scoreboard
from svlib.course.exercises import Exercises, NotYet


class Answers(NamedTuple):
    head: str  # what every answer starts with
    right: list[str]
    wrong: list[str]


class Cases(NamedTuple):
    body: str
    exercises: list[Answers]


CASES = {}

CASES["small_loss_fails"] = Cases(
    "data = svlib.Data(np.eye(4), [0, 1, 1, 1], y_true=[0, 1, 1, 0])\n"
    "shuffled = np.arange(90) % 4 == 0",
    [
        Answers(
            "pair_limit, symmetric_limit = ",
            right=["50, 90", "'50%', '90 %'", "torch.tensor([0.5, 0.9])", "'1/2', np.float32(0.9)"],
            wrong=["0.5, 0.5", "0.9, 0.5", "0.5, 1", "0.5, 8 / 9", "'half', 0.9", "0.5, ..."],
        ),
        Answers(
            "my_clean_rate = lambda t, tau, T: ",
            right=[
                "max(1 - tau, 1 - tau * t / T)",
                "1 - tau * torch.tensor(t / T).clamp(max=1)",
                "round(100 * np.interp(t, [0, T], [1, 1 - tau]))",
            ],
            wrong=[
                "1 - tau * t / T",
                "1 - tau * min(t / 10, 1)",
                "1 - 0.4 * min(t / T, 1)",
                "tau * min(t / T, 1)",
                "1 - tau",
            ],
        ),
        Answers(
            "forced_mistakes = lambda noisy, quota: ",
            right=[
                "np.sort(noisy)[:, :quota].sum() + (~np.sort(noisy))[:, quota:].sum()",
                "(torch.tensor(~noisy).sum(1) - quota).abs().sum()",
                "float(sum(abs(list(row).count(False) - quota) for row in noisy))",
            ],
            wrong=[
                "abs(((~noisy).sum(1) - quota).sum())",
                "np.sort(noisy)[:, :quota].sum()",
                "abs(noisy.sum(1) - quota).sum()",
                "abs((~noisy).sum(1) - quota)",
                "noisy[:, :quota].sum() + (~noisy)[:, quota:].sum()",
            ],
        ),
    ],
)

CASES["hierarchical_votes"] = Cases(
    "exec(cell_with('# two epochs ago'))\n"
    "normalized_ranks = svlib.hvs.normalized_ranks\n"
    "samples = pd.DataFrame({'vote': 2 * normalized_ranks(torch.rand(128))})",
    [
        Answers(
            "four_votes, mean_vote = ",
            right=[
                "(1.25, 0.75, 1.17, 1.67), 1",
                "torch.tensor([1.25, 0.75, 1.2, 1.7]), '1.0'",
                "{'e': 5 / 3, 'd': 7 / 6, 'c': 0.75, 'b': 1.25}, 1.01",
            ],
            wrong=[
                "[1.25, 0.75, 1.25, 1.75], 1",  # the past, ranked within the batch
                "[1.08, 0.83, 1.17, 1.58], 1",  # the present, ranked among all six
                "[1, 0.25, 0.5, 0.75], 1",
                "[1.25, 0.75, 1.17], 1",
                "[1.25, 0.75, 1.17, 1.67], 0.5",
            ],
        ),
        Answers(
            "my_global_vote = lambda past, C: ",
            right=[
                "(past.numpy()[-C:].argsort().argsort() + 1).mean(0) / past.shape[1]",
                "pd.DataFrame(past[-C:]).rank(axis=1, pct=True).mean().round(2)",
                "list(sum(normalized_ranks(row).double() for row in past[-C:]) / C)",
            ],
            wrong=[
                "normalized_ranks(past[-C:].mean(0))",
                "sum(map(normalized_ranks, past[:C])) / C",
                "sum(map(normalized_ranks, past[-2:])) / 2",
                "sum(map(normalized_ranks, past[-C:]))",
                "past[-C:].argsort().argsort().float().mean(0) / 6",
            ],
        ),
        Answers(
            "made_up = ",
            right=[
                "[[1, 2], [1, 2], [9, 2]]",
                "np.array([(7.0, 1), (0, 0.1), (2, 3)])",
                "torch.tensor([[0, 1], [50, 2], [0, 1]])",
            ],
            wrong=[
                "[[1, 2], [1, 2], [3, 2]]",
                "[[2, 1], [2, 1], [2, 9]]",
                "[[1, 1], [1, 1], [9, 1]]",
                "[[1, 1, 9], [2, 2, 2]]",
                "[[1, 2], [1, 2], [9]]",
            ],
        ),
    ],
)

CASES["adaptive_threshold"] = Cases(
    "",
    [
        Answers(
            "my_crossing = lambda w, s: ",
            right=[
                "1 + s * s * torch.tensor(w).logit()",
                "round(1 - s**2 * np.log(1 / w - 1), 2)",
                "np.array([1 + s**2 * (np.log(w) - np.log(1 - w))])",
            ],
            wrong=[
                "1",
                "0.5 + w",
                "1 - s**2 * np.log(w / (1 - w))",
                "1 + s * np.log(w / (1 - w))",
                "1 + 0.09 * np.log(w / (1 - w))",
            ],
        ),
        Answers(
            "label_f1 = lambda keep, noisy: ",
            right=[
                "2 * (keep & ~noisy).sum() / (keep.sum() + (~noisy).sum() + 1e-12)",
                "round(200 * (keep & ~noisy).sum() / (keep.sum() + (~noisy).sum()))",
                "torch.tensor(2 / (1 / keep[~noisy].mean() + 1 / (~noisy)[keep].mean()))",
            ],
            wrong=[
                "(keep != noisy).mean()",
                "(keep[~noisy].mean() + (~noisy)[keep].mean()) / 2",
                "2 * (~keep & noisy).sum() / ((~keep).sum() + noisy.sum())",
                "(~noisy)[keep].mean()",
            ],
        ),
        Answers(
            "ranks = torch.stack([hvs.normalized_ranks(row) for row in pure_luck])\n"
            "votes = ranks[:4].mean(0) + ranks[4]\n"
            "share = (votes > aces.threshold(votes)).float().mean().item()\n"
            "empty_votes, share_dropped = ",
            right=[
                "votes.double().numpy(), share",
                "votes.tolist(), round(100 * share)",
                "pd.Series(votes).round(2), f'{share:.0%}'",
            ],
            wrong=[
                "2 * ranks.mean(0), share",
                "ranks[1:4].mean(0) + ranks[4], share",
                "pure_luck[:4].mean(0) + pure_luck[4], share",
                "votes, 1 - share",
                "votes, 0",
            ],
        ),
    ],
)

CASES["benchmarks"] = Cases(
    "",
    [
        Answers(
            "disagreement = ",
            right=["0.46", "0.47", "46.5", "'46.5%'", "torch.tensor(0.465)"],
            wrong=["0.51", "0.42", "0.3", "0.535", "'small-loss'"],
        ),
        Answers(
            "def co_teaching(a, b, n):\n"
            "    by_a, by_b = (x.topk(n, largest=False).indices for x in (a, b))\n"
            "    return ",
            right=[
                "[a[by_b].mean(), b[by_a].mean()]",
                "torch.stack([a[by_b].sum(), b[by_a].sum()]).double() / n",
                "(a.gather(0, by_b).sum() / n, b.gather(0, by_a).sum() / n)",
            ],
            wrong=[
                "a[by_a].mean(), b[by_b].mean()",
                "b[by_a].mean(), a[by_b].mean()",
                "a[by_b].sum(), b[by_a].sum()",
                "a[by_b].mean().item(), b[by_a].mean().item()",
                "a[by_b].mean(), b[by_a].mean().detach()",
                "a[b.argsort()[:2]].mean(), b[a.argsort()[:2]].mean()",
            ],
        ),
        Answers(
            "seeds = at_pair.groupby('method').test_accuracy\nspread = ",
            right=[
                "(100 * seeds.agg(np.ptp)).round(1).sort_values()",
                "{name.upper(): np.ptp(rows) for name, rows in seeds}",
                "seeds.agg(np.ptp).to_frame()",
            ],
            wrong=["seeds.std()", "seeds.max()", "seeds.max() - seeds.mean()", "0.05"],
        ),
    ],
)

CASES["ablations"] = Cases(
    "",
    [
        Answers(
            "best_scores = lambda tau, kept: ",
            right=[
                "[min(1, (1 - tau) / kept), min(1, kept / (1 - tau))]",
                "np.round(100 * np.minimum(1, [(1 - tau) / kept, kept / (1 - tau)]))",
                "min(kept, 1 - tau) / torch.tensor([kept, 1 - tau])",
            ],
            wrong=[
                "(1, kept / (1 - tau))",
                "((1 - tau) / kept, kept / (1 - tau))",
                "(min(1, kept / (1 - tau)), min(1, (1 - tau) / kept))",
                "(1 - tau, kept)",
            ],
        ),
        Answers(
            "summaries = lambda a: ",
            right=[
                "[sum(a[-10:]) / 10, max(a)]",
                "torch.tensor([a[-10:].mean(), a.max()])",
                "(round(pd.Series(a).tail(10).mean(), 1), int(a.max()))",
            ],
            wrong=[
                "(a[-10:].mean(), a[-1])",
                "(a[-10:].mean(), a[-10:].max())",
                "(a[:10].mean(), a.max())",
                "(a[-11:].mean(), a.max())",
                "(a.max(), a[-10:].mean())",
            ],
        ),
        Answers(
            "test_images = ",
            right=["2067", "2000", "np.float32(2066.1)", "'2100'"],
            wrong=["517", "1033", "0.2066", "0", "-2066", "10_000"],
        ),
    ],
)

CASES["real_noise"] = Cases(
    "",
    [
        Answers(
            "share_wrong = ",
            right=["0.45", "45", "'44.9%'", "np.array([0.4486])"],
            wrong=["3 * 0.18", "0.18**3", "0.82**3", "0.4"],
        ),
        Answers(
            "def count_matrix(true, given, k):\n"
            "    counts = np.eye(k)[true].T @ np.eye(k)[given]\n"
            "    seen = counts > 0\n"
            "    return ",
            right=[
                "(counts / counts.sum(1)[:, None]).round(2).tolist()",
                "torch.tensor(100 * counts / counts.sum(1)[:, None])",
                "pd.crosstab(true, given, normalize='index')",
            ],
            wrong=[
                "counts",
                "counts / counts.sum(1)",
                "counts.T / counts.sum(0)[:, None]",
                "seen / seen.sum(1)[:, None]",
            ],
        ),
        Answers(
            "hits = np.diag(one_worker)\ntrust = ",
            right=[
                "(100 * hits / one_worker.sum()).round().sort_values()",
                "list(hits / one_worker.sum())",
                "(hits / one_worker.sum()).rename(str.title).to_dict()",
            ],
            wrong=["hits / 5000", "1 - hits / one_worker.sum()", "hits", "'cat'"],
        ),
    ],
)

SELECTOR = "class entry(svlib.Selector):\n    def choose(self, losses, indices):\n        return "
CASES["beyond_the_paper"] = Cases(
    "",
    [
        Answers(
            "three_beliefs = ",
            right=["0.61, 0.39, 0", "[61, 39, 0]", "{7: 0, 4: '39%', 3: '61%'}", "0.6, 0.4, 0"],
            wrong=["0.07, 0.03, 0.9", "0.7, 0.3, 0", "0.028, 0.018, 0", "0.78, 0.22, 0", "1"],
        ),
        Answers(
            "tipping_point = lambda tau: ",
            right=["torch.tensor(1 - tau)", "100 - 100 * tau", "np.float32(1) - tau"],
            wrong=["0.5", "tau", "0.9", "1 - tau / 2", "(1 - tau) / tau"],
        ),
        Answers(
            "",
            right=[
                "exec(sample_in('docs/lecturers.md', 'class MySelector'))\nentry = MySelector",
                "exec(sample_in('docs/methods.md', 'class GCE'))\nentry = GCE(0.5)",
                SELECTOR + "(losses < 1) | (self.epoch < 12)",
                "entry = svlib.SmallLoss(4000, noise_rate=0.3)",
            ],
            wrong=[
                SELECTOR + "losses > losses.median()",
                SELECTOR + "losses >= 0",
                SELECTOR + "losses < 0",
                SELECTOR + "torch.rand(len(losses)) < self.clean_rate",
                "entry = lambda losses: losses < 1",
                "class LearnsNothing(svlib.Method):\n"
                "    loss = lambda self, batch, net: 0 * net(batch.inputs()).sum()\n"
                "entry = LearnsNothing()",
            ],
        ),
    ],
)

CASES["your_own_data"] = Cases(
    "",
    [
        Answers(
            "score_if_labelled_0, score_if_labelled_1 = ",
            right=["0.57, 0.36", "57, '36%'", "torch.tensor([4 / 7, 4 / 11])"],
            wrong=["0.8, 0.8", "0.36, 0.57", "0.43, 0.64", "0.24, 0.08", "0.31, 0.63"],
        ),
        Answers(
            "expected_finds = lambda scores, budget: ",
            right=[
                "sum(sorted(scores)[-budget:])",
                "torch.tensor(scores).float().topk(budget).values.sum()",
                "round(pd.Series(scores).nlargest(budget).sum(), 1)",
            ],
            wrong=[
                "scores[:budget].sum()",
                "scores[-budget:].sum()",
                "np.sort(scores)[:budget].sum()",
                "(np.sort(scores)[-budget:] > 0.5).sum()",
                "budget * scores.mean()",
            ],
        ),
        Answers(
            "def cautious_labels(r, sure):\n"
            "    take, stay = r.score > sure, ~r.flagged\n"
            "    return ",
            right=[
                "pd.concat([r.given_label[stay], r.suggested_label[take]])",
                "dict(r.given_label[stay]) | dict(r.suggested_label[take])",
                "r.suggested_label.where(take, r.given_label)[take | stay].astype('category')",
            ],
            wrong=[
                "r.suggested_label",
                "r.suggested_label[take | stay]",
                "r.given_label[take | stay]",
                "pd.concat([r.given_label[stay], r.suggested_label[r.score > 0.9]])",
                "r.suggested_label.where(take, r.given_label)[take | stay].reset_index(drop=True)",
                "r.pop('given_label')",
            ],
        ),
    ],
)

CASES["judging_with_noisy_labels"] = Cases(
    "exec(cell_with('def corrected'))",
    [
        Answers(
            "labels_needed = ",
            right=["8929", "8928.9", "9000", '"8,900"', "np.int64(8930)"],
            wrong=["1000", "1667", "2756", "3240", "7667", "8.9", '"many"'],
        ),
        Answers(
            "def keep_by_class(losses, labels, clean_rate):\n"
            "    same = labels[:, None] == labels\n"
            "    place, count = (same & (losses < losses[:, None])).sum(1), same.sum(1)\n"
            "    return ",
            right=[
                "place < clean_rate * count",
                "(place < clean_rate * count).tolist()",
                "(place < clean_rate * count).astype(int)",
                "pd.Series(place < clean_rate * count)",
            ],
            wrong=[
                "losses <= np.quantile(losses, clean_rate)",
                "place < np.floor(clean_rate * count)",
                "place < 0.75 * count",
                "count - 1 - place < clean_rate * count",
                "np.flatnonzero(place < clean_rate * count)",
            ],
        ),
        Answers(
            "def true_lead(new, old, ask):\n"
            "    def lead(rows):\n"
            "        truth = ask(rows)\n"
            "        return (new[rows] == truth).sum() - (old[rows] == truth).sum()\n"
            "    count, differ = len(new), new != old\n"
            "    return ",
            right=[
                "lead(differ) / count",
                "100 * lead(list(np.flatnonzero(differ))) / count",
                "round(lead(np.where(differ)) / count, 2)",
                "sum(lead(n) for n in range(count) if differ[n]) / count",
            ],
            wrong=[
                "lead(np.arange(count)) / count",
                "lead(differ) / differ.sum()",
                "abs(lead(differ)) / count",
                "(2 * (new[differ] == ask(differ)).sum() - differ.sum()) / count",
                "lead(np.arange(100)) / 100",
            ],
        ),
    ],
)

CASES["the_other_families"] = Cases(
    "exec(cell_with('def gce').split('\\n\\n\\n')[0])",
    [
        Answers(
            "best_probability = ",
            right=["0.79", "0.7944", "79", '"79.4%"', "torch.tensor([0.794])"],
            wrong=["0.6", "0.7", "0.64", "0.77", "0.21", "1", "0", "-1", "386"],
        ),
        Answers(
            "def backward(losses, T):\n    return ",
            right=[
                "np.linalg.inv(T) @ losses",
                "np.linalg.solve(T, losses).round(2).tolist()",
                "torch.tensor(T).float().inverse() @ torch.tensor(losses).float()[:, None]",
            ],
            wrong=[
                "losses",
                "T @ losses",
                "losses @ np.linalg.inv(T)",
                "losses / T.diagonal()",
                "np.linalg.inv(T)",
            ],
        ),
        Answers(
            "def estimated_transition(joint, label_counts):\n"
            "    rows = lambda table: table / table.sum(1, keepdims=True)\n"
            "    scaled = joint * label_counts / joint.sum(0)\n"
            "    return ",
            right=[
                "rows(scaled)",
                "rows(scaled).round(2).tolist()",
                "torch.tensor(100 * rows(scaled)).float()",
            ],
            wrong=[
                "rows(joint)",
                "scaled",
                "scaled / scaled.sum(0)",
                "rows(scaled.T)",
                "rows(joint * label_counts)",
                "rows(rows(joint) * label_counts[:, None])",
            ],
        ),
    ],
)


@cache
def notebook(name):
    [path] = [path for path in NOTEBOOKS if path.stem[3:] == name]
    return read(path)


def sample_in(page, start):
    """From `start` to the end of that class, in a page of the manual."""
    text = (NOTEBOOKS[0].parents[1] / page).read_text("utf-8")
    return text[text.index(start) :].split("```")[0].split("\n\n\n")[0]


@pytest.fixture(autouse=True)
def no_training(monkeypatch):
    """The capstone's ranking is made up, and the stored results are read once."""

    def rank(entry):
        scores = scoreboard.table(stored("mnist5k")).assign(mean=90.0)
        scores.loc["yours"] = 10.0 if "LearnsNothing" in repr(entry) else 80.0
        return scores

    monkeypatch.setattr(scoreboard, "rank", rank)
    monkeypatch.setattr(experiments, "shipped", stored)
    monkeypatch.setenv("SVLIB_STRICT_CLAIMS", "1")


stored = cache(experiments.shipped)


def attempt(name, number, answer):
    """Runs the set-up cell, the blank exercise, the answer and the check. Returns the lesson."""
    code = [cell.source for cell in notebook(name).cells if cell.cell_type == "code"]
    exercise, check = (tagged(notebook(name), tag)[number - 1] for tag in ("exercise", "check"))
    space = {"lesson": Exercises(), "display": repr, "sample_in": sample_in}
    space["torch"] = torch  # which a student may import
    space["cell_with"] = lambda text: next(source for source in code if text in source)
    torch.manual_seed(0)
    for source in [code[0], CASES[name].body, student_copies.blank(exercise.source), answer]:
        exec(source, space)
    exec(check.source, space)
    return space["lesson"]


EXERCISES = [
    (name, number, answers)
    for name, cases in CASES.items()
    for number, answers in enumerate(cases.exercises, start=1)
]
every_exercise = pytest.mark.parametrize(("name", "number"), [row[:2] for row in EXERCISES])


def every_answer(kind):
    rows = [
        pytest.param(name, number, answers.head + answer, id=f"{name}-{number}-{place}")
        for name, number, answers in EXERCISES
        for place, answer in enumerate(getattr(answers, kind))
    ]
    return pytest.mark.parametrize(("name", "number", "answer"), rows)


@pytest.mark.parametrize("name", [path.stem[3:] for path in NOTEBOOKS])
def test_each_of_a_notebooks_exercises_has_cases(name):
    assert len(CASES[name].exercises) == len(tagged(notebook(name), "exercise"))


@every_exercise
def test_the_solution_passes(name, number):
    solution = tagged(notebook(name), "exercise")[number - 1].source
    assert attempt(name, number, solution).solved == {number: True}


@every_exercise
def test_a_blank_gets_one_line(name, number, monkeypatch, capsys):
    monkeypatch.delenv("SVLIB_STRICT_CLAIMS")
    attempt(name, number, "").remaining()
    assert capsys.readouterr().out.splitlines() == [
        f"✗ Exercise {number}: not yet. Fill in the ... in the cell above.",
        f"Exercises still to do: {number}.",
    ]


@every_answer("right")
def test_a_right_answer_passes(name, number, answer):
    assert attempt(name, number, answer).solved == {number: True}


@every_answer("wrong")
def test_a_wrong_answer_gets_a_hint(name, number, answer):
    with pytest.raises(NotYet, match=r"\A.{10,200}\Z"):
        attempt(name, number, answer)


def test_an_answer_that_raises_gets_one_line_and_can_be_mended(monkeypatch, capsys):
    monkeypatch.delenv("SVLIB_STRICT_CLAIMS")
    lesson = Exercises()
    lesson.remaining()
    with lesson.check(1):
        raise KeyError("first")
    with lesson.check(1):
        raise ValueError("second\nand more")
    with lesson.check(1):
        pass
    lesson.remaining()
    assert capsys.readouterr().out.splitlines() == [
        "No exercise has been checked yet. Run the cells above.",
        "✗ Exercise 1: not yet. Checking your answer raised KeyError: 'first'",
        "✗ Exercise 1: not yet. Checking your answer raised ValueError: second",
        "✓ Every exercise is solved.",
    ]


@pytest.mark.parametrize("loss", ["...", "net(batch.inputs())", "batch.lables"])
def test_a_capstone_method_with_a_slip_gets_one_line(loss, monkeypatch, capsys):
    monkeypatch.delenv("SVLIB_STRICT_CLAIMS")
    answer = f"class Mine(svlib.Method):\n    def loss(self, batch, net): return {loss}"
    attempt("beyond_the_paper", 3, f"{answer}\nentry = Mine()")
    said = capsys.readouterr()
    assert said.out.startswith("✗ Exercise 3") and said.out.count("\n") == 1 and not said.err


def test_the_capstones_own_sample_of_a_memory_works():
    cells = notebook("beyond_the_paper").cells
    prompt = next(cell.source for cell in cells if "def __init__" in cell.source)
    space = {"torch": torch, "SmallLoss": svlib.SmallLoss}
    methods = prompt.split("```python")[1].split("```")[0].replace("\n", "\n    ")
    exec(f"class Mine(SmallLoss):{methods}", space)
    course.try_out(space["Mine"])
    assert space["Mine"](5, noise_rate=0.2).average.shape == (5,)


@pytest.mark.parametrize("answer", [[1, 2], {"B": 2, "a": 1}, pd.Series([1, 2]), np.c_[[1, 2]]])
def test_numbers_are_matched_to_names(answer):
    assert course.by_name(answer, ["a", "b"]).tolist() == [1, 2]


def test_a_word_is_the_same_whatever_its_case():
    assert course.word("Small_Loss ") == course.word("small-loss") != course.word("oracle")
