"""The course's files and tools, checked without running a notebook."""

import ast
import re
import shutil
import subprocess
import sys

import nbformat
import papermill
import pytest
import refresh
import set_url
import student_copies
from book import DOCS, NOTEBOOKS, RELATIVE_LINK, ROOT, complaints, outputs, read, tagged
from nbclient.exceptions import CellExecutionError

every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:2])


def test_the_course_has_ten_notebooks():
    assert [int(path.name[:2]) for path in NOTEBOOKS] == list(range(1, 11))


@every_notebook
def test_outputs_are_stored_from_one_clean_run(path):
    notebook = read(path)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert complaints(notebook) == []
    assert notebook.metadata.kernelspec.name == "python3"


@every_notebook
def test_the_parameters_are_literals_and_the_lessons_defaults(path):
    notebook = read(path)
    [cell] = tagged(notebook, "parameters")
    lines = ast.parse(cell.source).body
    parameters = {line.targets[0].id: ast.literal_eval(line.value) for line in lines}
    # The next code cell, so that a wrong parameter fails before any work is done.
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    call = ast.parse(code[code.index(cell) + 1].source).body[0].value
    assert ast.unparse(call.func) == "course.Lesson"
    assert parameters == {given.arg: ast.literal_eval(given.value) for given in call.keywords}


@every_notebook
def test_every_notebook_sets_up_in_the_same_way(path):
    def set_up(path):
        cell = next(cell for cell in read(path).cells if cell.cell_type == "code")
        return cell.source[: cell.source.index("check=True)")]

    assert set_up(path) == set_up(NOTEBOOKS[0])


@every_notebook
def test_three_exercises_are_each_followed_by_a_check(path):
    notebook = read(path)
    exercises = tagged(notebook, "exercise")
    assert len(exercises) >= 3
    following = [notebook.cells[notebook.cells.index(cell) + 1] for cell in exercises]
    assert following == tagged(notebook, "check")
    for number, cell in enumerate(following, start=1):
        assert "hide-input" in cell.metadata.tags  # its code would give the answer away
        [statement] = ast.parse(cell.source).body  # nothing outside it, which could raise
        assert ast.unparse(statement).startswith(f"with lesson.check({number}):")
        assert "course.expect(" in cell.source
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert code[-1].source == "lesson.remaining()"


@every_notebook
def test_a_folded_cell_is_folded_in_jupyterlab_colab_and_the_site(path):
    for cell in read(path).cells:
        signs = {
            cell.metadata.get("jupyter", {}).get("source_hidden", False),
            cell.metadata.get("cellView") == "form",
            "hide-input" in cell.metadata.get("tags", []),
            cell.source.startswith("# @title "),  # the one line that stays in view
        }
        assert len(signs) == 1, cell.source


@every_notebook
def test_papermill_can_read_every_parameter(path):
    [cell] = tagged(read(path), "parameters")
    names = [line.targets[0].id for line in ast.parse(cell.source).body]
    assert list(papermill.inspect_notebook(path)) == names


@every_notebook
def test_the_student_copy_has_not_drifted(path):
    copy = read(student_copies.FOLDER / path.name)
    assert copy == student_copies.student_copy(path), "Run `make exercises`."
    assert not outputs(copy)
    assert not any("SOLUTION" in cell.source for cell in copy.cells)


@pytest.mark.parametrize(
    ("solution", "left"),
    [
        ("# Why.\nhalf = 1\nanswer = [\n    half,\n]", "answer = ..."),
        ("low, high = 1, 2", "low, high = ..., ..."),
        ("    twice = 2 * x\n    return twice", "    return ..."),
    ],
)
def test_a_solution_gives_way_to_its_last_head(solution, left):
    indent = re.match(" *", solution)[0]
    source = f"before\n{indent}# BEGIN SOLUTION\n{solution}\n{indent}# END SOLUTION\nafter"
    assert student_copies.blank(source) == f"before\n{left}\nafter"


@pytest.mark.parametrize(
    "source",
    ["x = 1", "# BEGIN SOLUTION\nx = 1", "# BEGIN SOLUTION\nprint(1)\n# END SOLUTION"],
)
def test_a_solution_that_cannot_be_blanked_is_refused(source):
    with pytest.raises(ValueError, match="(?i)solution"):
        student_copies.blank(source)


@pytest.mark.parametrize(
    "path",
    [*DOCS, *NOTEBOOKS, *sorted(student_copies.FOLDER.glob("*.ipynb"))],
    ids=lambda path: path.relative_to(ROOT).as_posix(),
)
def test_relative_links_exist(path):
    if path in DOCS:
        text = path.read_text("utf-8")
    else:
        text = "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")
    assert [link for link in RELATIVE_LINK.findall(text) if not (path.parent / link).exists()] == []


def test_set_url_reaches_every_file_and_can_be_repeated(tmp_path):
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks", ignore=shutil.ignore_patterns(".*"))
    shutil.copy(ROOT / "README.md", tmp_path)
    files = [tmp_path / "README.md", *tmp_path.glob("notebooks/**/[0-9][0-9]_*.ipynb")]

    def after(url):
        subprocess.run([sys.executable, tmp_path / "notebooks/tools/set_url.py", url], check=True)
        return {file: file.read_text("utf-8") for file in files}

    first = after("https://github.com/owner/course")
    after("https://example.org/elsewhere.git")
    assert after("git@github.com:owner/course.git") == first
    for file, text in first.items():
        opened = f"notebooks/{NOTEBOOKS[0].name}"
        if file.suffix == ".ipynb":
            opened = file.relative_to(tmp_path).as_posix()
            assert r"REPOSITORY = \"https://github.com/owner/course\"" in text
        assert text.count(f"google.com/github/owner/course/blob/main/{opened})") == 1
        assert text.count(f"mybinder.org/v2/gh/owner/course/main?urlpath=lab/tree/{opened})") == 1


def test_badges_wait_for_an_address_that_they_can_open():
    unset = 'REPOSITORY = ""' in read(NOTEBOOKS[0]).cells[1].source
    assert not (unset and re.search("colab-badge|badge_logo", DOCS[0].read_text("utf-8")))
    assert "Colab" not in set_url.links("https://example.org/course.git", "main", "01.ipynb")
    assert "http" not in set_url.links("file:///srv/course", "main", "01.ipynb")


@pytest.mark.parametrize(
    "url",
    [
        "",
        "owner/course",
        "https://user:secret@github.com/owner/course",
        "https://github.com/owner/course/tree/main",
        'https://example.org/a"b',
    ],
)
def test_a_bad_address_is_refused(url):
    with pytest.raises(SystemExit, match="OWNER/NAME"):
        set_url.public_url(url)


def test_refresh_stores_clean_runs_only(tmp_path, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "")  # so that these are put back afterwards
    monkeypatch.setenv("SVLIB_STRICT_CLAIMS", "")
    path = tmp_path / "tiny.ipynb"

    def write(source):
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), path)

    write("from tqdm import tqdm\nprint(sum(tqdm(range(4))))")
    refresh.refresh(path)
    assert [output.text for output in outputs(read(path))] == ["6\n"]
    for source in ["1 / 0", "import warnings\nwarnings.warn('litter')"]:
        write(source)
        with pytest.raises((CellExecutionError, SystemExit), match="ZeroDivision|litter"):
            refresh.refresh(path)
        assert outputs(read(path)) == []
