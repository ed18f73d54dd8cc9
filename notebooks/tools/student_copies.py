"""Write notebooks/exercises/: each notebook without its solutions and outputs."""

import ast
import re
import textwrap
from pathlib import Path

import nbformat
from book import NOTEBOOKS, RELATIVE_LINK, ROOT, read, tagged
from nbformat import NotebookNode

FOLDER = ROOT / "notebooks/exercises"
SOLUTION = re.compile(r"^( *)# BEGIN SOLUTION\n(.*?)^ *# END SOLUTION$", re.MULTILINE | re.DOTALL)


def blank(source: str) -> str:
    """Each solution gives way to the head of its last statement: `name = ...` or `return ...`."""
    source, count = SOLUTION.subn(lambda block: block[1] + _head(block[2]), source)
    if not count or re.search("(BEGIN|END) SOLUTION", source):
        raise ValueError(f"An exercise needs # BEGIN SOLUTION, then # END SOLUTION:\n{source}")
    return source


def _head(solution: str) -> str:
    match ast.parse(textwrap.dedent(solution)).body:
        case [*_, ast.Return()]:
            return "return ..."
        case [*_, ast.Assign(targets=[ast.Tuple(elts=names)])]:
            return f"{', '.join(map(ast.unparse, names))} = {', '.join(['...'] * len(names))}"
        case [*_, ast.Assign(targets=[name])]:
            return f"{ast.unparse(name)} = ..."
    raise ValueError(f"A solution must end with `name = ...` or `return ...`:\n{solution}")


def relink(markdown: str) -> str:
    """Links as seen from one folder down. Those to a notebook lead to its student copy."""
    names = [path.name for path in NOTEBOOKS]
    markdown = RELATIVE_LINK.sub(lambda to: to[0] if to[0] in names else f"../{to[0]}", markdown)
    return re.sub(r"(https://\S+/notebooks/)(?=\d\d_\w+\.ipynb)", r"\1exercises/", markdown)


def student_copy(path: Path) -> NotebookNode:
    notebook = read(path)
    notebook.metadata.pop("language_info", None)  # it changes with the Python that last ran it
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
        else:
            cell.source = relink(cell.source)
    for cell in tagged(notebook, "exercise"):
        cell.source = blank(cell.source)
    return notebook


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for path in NOTEBOOKS:
        nbformat.write(student_copy(path), FOLDER / path.name)


if __name__ == "__main__":
    main()
