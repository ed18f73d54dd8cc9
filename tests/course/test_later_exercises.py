"""The checks of notebooks 9 and 10, tried with right answers and with plausible wrong ones."""

import ast
from functools import cache

import pytest
import student_copies
from book import NOTEBOOKS, read, tagged

from svlib.course.exercises import Exercises

BY_CLASS = """
def keep_by_class(losses, labels, clean_rate):
    same = labels[:, None] == labels
    place, count = (same & (losses < losses[:, None])).sum(1), same.sum(1)
    return """
LEAD = """
def true_lead(new, old, ask):
    rows = {}
    truth = ask(rows)
    ours, theirs = (new[rows] == truth).sum(), (old[rows] == truth).sum()
    return {}"""
BACKWARD = "def backward(losses, T):\n    return "
MATRIX = """
def estimated_transition(joint, label_counts):
    rows = lambda table: table / table.sum(1, keepdims=True)
    scaled = joint * label_counts / joint.sum(0)
    return """

RIGHT = {
    ("09", 1): [f"labels_needed = {n}" for n in (8929, 8928.9, 9000, '"8,900"', "np.int64(8930)")],
    ("09", 2): [
        BY_CLASS + "place < clean_rate * count",
        BY_CLASS + "(place < clean_rate * count).tolist()",
        BY_CLASS + "(place < clean_rate * count).astype(int)",
        BY_CLASS + "pd.Series(place < clean_rate * count)",
    ],
    ("09", 3): [
        LEAD.format("new != old", "(ours - theirs) / len(new)"),
        LEAD.format("list(np.flatnonzero(new != old))", "100 * (ours - theirs) / len(new)"),
        LEAD.format("np.where(new != old)", "round((ours - theirs) / len(new), 3)"),
        "def true_lead(new, old, ask):\n"
        "    pairs = [(a, b, ask(n)) for n, (a, b) in enumerate(zip(new, old)) if a != b]\n"
        "    return sum(int(a == y) - int(b == y) for a, b, y in pairs) / len(new)",
    ],
    ("10", 1): [
        f"best_probability = {p}" for p in (0.79, 0.7944, 79, '"79.4%"', "torch.tensor([0.794])")
    ],
    ("10", 2): [
        BACKWARD + "np.linalg.inv(T) @ losses",
        BACKWARD + "np.linalg.solve(T, losses).round(2).tolist()",
        BACKWARD + "torch.tensor(T).float().inverse() @ torch.tensor(losses).float()[:, None]",
    ],
    ("10", 3): [
        MATRIX + "rows(scaled)",
        MATRIX + "rows(scaled).round(2).tolist()",
        MATRIX + "torch.tensor(rows(scaled)).float()",
    ],
}
WRONG = {
    ("09", 1): [f"labels_needed = {n}" for n in (1000, 1667, 2756, 3240, 7667, 8.9, '"many"')],
    ("09", 2): [
        BY_CLASS + "losses <= np.quantile(losses, clean_rate)",
        BY_CLASS + "place < np.floor(clean_rate * count)",
        BY_CLASS + "place < 0.75 * count",
        BY_CLASS + "count - 1 - place < clean_rate * count",
        BY_CLASS + "np.flatnonzero(place < clean_rate * count)",
    ],
    ("09", 3): [
        LEAD.format("np.arange(len(new))", "(ours - theirs) / len(new)"),
        LEAD.format("new != old", "(ours - theirs) / len(truth)"),
        LEAD.format("new != old", "abs(ours - theirs) / len(new)"),
        LEAD.format("new != old", "(2 * ours - len(truth)) / len(new)"),
        LEAD.format("np.arange(100)", "(ours - theirs) / 100"),
    ],
    ("10", 1): [f"best_probability = {p}" for p in (0.6, 0.7, 0.64, 0.77, 0.21, 1, 0, -1, 386)],
    ("10", 2): [
        BACKWARD + "losses",
        BACKWARD + "T @ losses",
        BACKWARD + "losses @ np.linalg.inv(T)",
        BACKWARD + "losses / T.diagonal()",
        BACKWARD + "np.linalg.inv(T)",
    ],
    ("10", 3): [
        MATRIX + "rows(joint)",
        MATRIX + "scaled",
        MATRIX + "scaled / scaled.sum(0)",
        MATRIX + "rows(scaled.T)",
        MATRIX + "rows(joint * label_counts)",
        MATRIX + "rows(rows(joint) * label_counts[:, None])",
    ],
}


@cache
def notebook(number):
    return read(next(path for path in NOTEBOOKS if path.name.startswith(number)))


def cell(number, tag, exercise):
    return tagged(notebook(number), tag)[exercise - 1].source


def solves(number, exercise, answer):
    """Runs the check with the notebook's imports and functions, and none of its training."""
    names = {"lesson": Exercises()}
    for each in notebook(number).cells:
        if each.cell_type == "code" and "tags" not in each.metadata:
            wanted = ast.Import | ast.ImportFrom | ast.FunctionDef
            body = [node for node in ast.parse(each.source).body if isinstance(node, wanted)]
            exec(compile(ast.Module(body, []), number, "exec"), names)
    exec(f"{answer}\n{cell(number, 'check', exercise)}", names)
    return names["lesson"].solved[exercise]


def each_of(answers):
    cases = [
        pytest.param(*key, answer, id=f"{key[0]}-{key[1]}-{n}")
        for key, listed in answers.items()
        for n, answer in enumerate(listed)
    ]
    return pytest.mark.parametrize(("number", "exercise", "answer"), cases)


@pytest.fixture(autouse=True)
def as_a_student(monkeypatch):
    monkeypatch.delenv("SVLIB_STRICT_CLAIMS", raising=False)


@each_of(RIGHT)
def test_a_right_answer_passes_in_any_form(number, exercise, answer):
    assert solves(number, exercise, answer)


@each_of(WRONG)
def test_a_wrong_answer_gets_a_hint_of_one_line(number, exercise, answer, capsys):
    assert not solves(number, exercise, answer)
    [said] = capsys.readouterr().out.splitlines()
    assert said.startswith(f"✗ Exercise {exercise}: not yet.") and "raised" not in said


@pytest.mark.parametrize(("number", "exercise"), RIGHT)
def test_the_solution_passes_and_its_blank_asks_to_be_filled_in(number, exercise, capsys):
    solution = cell(number, "exercise", exercise)
    assert solves(number, exercise, solution)
    assert not solves(number, exercise, student_copies.blank(solution))
    assert capsys.readouterr().out.endswith("Fill in the ... in the cell above.\n")
