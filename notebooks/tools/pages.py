"""Build the site with Sphinx, from a copy of the notebooks and the manual. See docs/site/."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import nbformat
from book import DOCS, NOTEBOOKS, RELATIVE_LINK, ROOT, read
from nbformat import NotebookNode
from student_copies import FOLDER as STUDENT_COPIES

CONFIGURATION = ROOT / "docs/site"
SOURCE_CODE = {".py", ".toml", ".txt", ".yml", ".cfg", ".css", ".js", ""}
ORPHAN = "---\norphan: true\n---\n"  # a page that the menu leaves out


def staged(source: Path) -> Path:
    """The name under which Sphinx reads a file or folder of the repository."""
    path = source.relative_to(ROOT)
    if source == DOCS[0]:
        return Path("index.md")
    if source.is_dir():
        return path / "index.md"
    return path.with_name(f"{path.name}.md") if source.suffix in SOURCE_CODE else path


def address(source: Path) -> Path:
    """Where a page stands in the site."""
    return staged(source).with_suffix(".html")


def build(
    folder: Path, fresh: dict[Path, NotebookNode] | None = None, strict: bool = False
) -> None:
    """`fresh` holds runs to show in place of the stored ones. `strict` fails on a warning."""
    with TemporaryDirectory() as scratch:  # Sphinx leaves its own files beside the pages
        sources, site = Path(scratch, "sources"), Path(scratch, "site")
        Stage(sources).fill(fresh or {})
        options = ["--quiet", "--conf-dir", CONFIGURATION, "--doctree-dir", Path(scratch, "trees")]
        options += ["--fail-on-warning"] if strict else []
        subprocess.run([sys.executable, "-m", "sphinx", *options, sources, site], check=True)
        shutil.copytree(site, folder, dirs_exist_ok=True)


class Stage:
    """Sphinx's sources. The originals are written for GitHub and Jupyter, and stay as they are."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.linked: set[Path] = set()

    def fill(self, fresh: dict[Path, NotebookNode]) -> None:
        for page in DOCS:
            text = self.relink(page.read_text("utf-8"), page)
            self.write(page, text + menu() if page == DOCS[0] else text)
        for page in NOTEBOOKS:
            self.add_notebook(page, deepcopy(fresh[page]) if page in fresh else read(page))
        self.add_student_copies()
        for target in self.linked - {*DOCS, *NOTEBOOKS, STUDENT_COPIES}:
            self.add_linked(target)

    def relink(self, markdown: str, page: Path) -> str:
        def follow(link: re.Match[str]) -> str:
            target = (page.parent / unquote(link[0])).resolve()
            if not (target.exists() and target.is_relative_to(ROOT)):
                return link[0]  # Sphinx reports it
            self.linked.add(target)
            return Path(os.path.relpath(staged(target), staged(page).parent)).as_posix()

        return RELATIVE_LINK.sub(follow, markdown)

    def add_notebook(self, page: Path, notebook: NotebookNode) -> None:
        describe_figures(notebook)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = self.relink(cell.source, page)
            elif cell.metadata.get("jupyter", {}).get("source_hidden"):
                cell.metadata.tags = sorted({*cell.metadata.get("tags", []), "hide-input"})
        self.write(page, nbformat.writes(notebook))

    def add_student_copies(self) -> None:
        rows = [
            f"| [{title(page)}](../{page.name}) | {self.download(STUDENT_COPIES / page.name)} |\n"
            for page in NOTEBOOKS
        ]
        opening = (CONFIGURATION / "student-copies.txt").read_text("utf-8")
        self.write(STUDENT_COPIES, opening + "".join(rows))

    def add_linked(self, target: Path) -> None:
        """Source code gets a page, and a folder a list of its files. The rest are downloads."""
        opening = f"{ORPHAN}# `{target.relative_to(ROOT).as_posix()}`\n\n"
        if target.is_dir():
            files = sorted(filter(Path.is_file, target.glob("[!.]*")))
            self.write(target, opening + "".join(f"- {self.download(file)}\n" for file in files))
        elif target.suffix in SOURCE_CODE:
            language = "python" if target.suffix == ".py" else "text"
            self.write(target, f"{opening}`````{language}\n{target.read_text('utf-8')}\n`````\n")
        else:
            shutil.copyfile(target, self.place(staged(target)))

    def download(self, file: Path) -> str:
        """A link to a copy of the file, which lies where Sphinx looks for no pages."""
        path = "downloads" / file.relative_to(ROOT)
        shutil.copyfile(file, self.place(path))
        return f"{{download}}`{file.name} </{path.as_posix()}>`"

    def write(self, source: Path, text: str) -> None:
        self.place(staged(source)).write_text(text, "utf-8")

    def place(self, path: Path) -> Path:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / path


def menu() -> str:
    """The manual's pages come in the order of the README's table of them."""
    readme = DOCS[0].read_text("utf-8")

    def place_in_readme(page: Path) -> int:
        found = readme.rfind(f"]({staged(page).as_posix()})")
        return found if found >= 0 else len(readme)

    manual = sorted(DOCS[1:], key=place_in_readme)
    return toctree("Course", [*NOTEBOOKS, STUDENT_COPIES]) + toctree("Manual", manual)


def toctree(caption: str, pages: Iterable[Path]) -> str:
    names = "\n".join(staged(page).as_posix() for page in pages)
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{names}\n```\n"


def title(page: Path) -> str:
    return headings(read(page).cells[0])[0]


def headings(cell: NotebookNode) -> list[str]:
    prose = re.sub(r"(?s)```.*?```", "", cell.source) if cell.cell_type == "markdown" else ""
    return re.findall(r"(?m)^#+ (.*)", prose)


def describe_figures(notebook: NotebookNode) -> None:
    """Alt text is the `alt` that IPython stored with an image, or else the heading above it."""
    heading, number = "", 0
    for cell in notebook.cells:
        heading = [heading, *headings(cell)][-1]
        stored = [
            output.metadata.get(kind, {}).get("alt", "")
            for output in cell.get("outputs", [])
            for kind in output.get("data", {})
            if kind.startswith("image/")
        ]
        if stored:
            number += 1
            alt = "; ".join(filter(None, stored)) or f"Plot {number}, in the section “{heading}”"
            cell.metadata.setdefault("mystnb", {}).setdefault("image", {}).setdefault("alt", alt)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    build(site := parser.parse_args().folder)
    print(f"Open {(site / 'index.html').resolve().as_uri()}")
