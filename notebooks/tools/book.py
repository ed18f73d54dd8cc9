"""Where the course's files are, and what the tools share."""

import os
import re
from pathlib import Path

import nbformat
from nbformat import NotebookNode

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/[0-9][0-9]_*.ipynb"))
DOCS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("CHANGELOG.md")]
# The file in a Markdown link: not an address with a scheme, and not the #heading.
RELATIVE_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+(?=(?:#[^)\s]*)?\))")


def read(path: Path) -> NotebookNode:
    return nbformat.read(path, as_version=4)


def tagged(notebook: NotebookNode, tag: str) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def outputs(notebook: NotebookNode) -> list[NotebookNode]:
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def complaints(notebook: NotebookNode) -> list[str]:
    """The errors and the stderr among a notebook's outputs."""
    return [
        output.get("text") or f"{output.ename}: {output.evalue}"
        for output in outputs(notebook)
        if output.output_type == "error" or output.get("name") == "stderr"
    ]


def hide_progress_bars() -> None:
    """In every kernel started from now on."""
    os.environ["TQDM_DISABLE"] = "1"
