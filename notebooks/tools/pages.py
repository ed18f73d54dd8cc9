"""Render the course and its manual as linked HTML pages, which need no network and no scripts."""

import argparse
import html
import os
import re
import shutil
from pathlib import Path
from typing import Any

from book import DOCS, NOTEBOOKS, RELATIVE_LINK, ROOT, read
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode, v4
from pygments.formatters import HtmlFormatter

PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<nav>{menu}</nav>
<main>{body}</main>
</html>
"""
STYLE = HtmlFormatter().get_style_defs(".highlight") + (
    Path(__file__).with_suffix(".css").read_text("utf-8")
)


def address(source: Path) -> Path:
    """Where a file of the repository stands in the site."""
    path = source.relative_to(ROOT)
    if source == DOCS[0]:
        return Path("index.html")
    return path.with_suffix(".html") if source in DOCS + NOTEBOOKS or _is_text(source) else path


def _is_text(source: Path) -> bool:
    return source.suffix in (".py", ".toml", ".txt", ".yml", "") and source.is_file()


def href(source: Path, page: Path) -> str:
    return Path(os.path.relpath(address(source), address(page).parent)).as_posix()


class Renderer(IPythonRenderer):
    """Maths as MathML, which browsers draw themselves, and headings with GitHub's anchors."""

    def inline_math(self, body: str) -> str:
        return convert(body)

    def block_math(self, body: str) -> str:
        return convert(body, display="block")

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        words = re.sub(r"[^\w\- ]", "", html.unescape(re.sub("<[^>]*>", "", text)))
        return f'<h{level} id="{words.lower().replace(" ", "-")}">{text}</h{level}>\n'


class Exporter(HTMLExporter):
    def markdown2html(self, source: str) -> str:  # type: ignore[override]
        return MarkdownWithMath(Renderer(escape=False)).render(source)


def as_notebook(source: Path) -> NotebookNode:
    if source in NOTEBOOKS:
        return read(source)
    text = source.read_text("utf-8")
    if source not in DOCS:
        language = "python" if source.suffix == ".py" else "text"
        text = f"# `{source.relative_to(ROOT).as_posix()}`\n\n`````{language}\n{text}\n`````"
    return v4.new_notebook(cells=[v4.new_markdown_cell(text)])


def title(notebook: NotebookNode) -> str:
    heading = re.search(r"(?m)^# (.*)", notebook.cells[0].source)
    return html.escape(heading[1].replace("`", "") if heading else "Small-Vote")


def relink(notebook: NotebookNode, page: Path) -> set[Path]:
    """Point the page's links into the site, and return the files that they name."""
    named = set()

    def follow(link: re.Match[str]) -> str:
        target = (page.parent / link[0]).resolve()
        if not (target.exists() and target.is_relative_to(ROOT)):
            return link[0]
        named.add(target)
        return href(target, page)

    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = RELATIVE_LINK.sub(follow, cell.source)
    return named


def menu(titles: dict[Path, str], page: Path) -> str:
    def item(source: Path) -> str:
        here = ' aria-current="page"' if source == page else ""
        return f'<a href="{href(source, page)}"{here}>{titles[source]}</a>'

    course, manual = ("\n".join(map(item, part)) for part in (NOTEBOOKS, DOCS[1:]))
    return f"{item(DOCS[0])}\n<h2>Course</h2>\n{course}\n<h2>Manual</h2>\n{manual}"


def build(folder: Path, fresh: dict[Path, NotebookNode] | None = None) -> None:
    """`fresh` holds runs to show in place of the stored ones."""
    pages = {source: as_notebook(source) for source in DOCS + NOTEBOOKS} | (fresh or {})
    named = {target for page, notebook in pages.items() for target in relink(notebook, page)}
    for target in named - set(pages):
        if _is_text(target):
            pages[target] = as_notebook(target)
        elif target.is_file():
            shutil.copyfile(target, _place(folder, target))
        else:
            _place(folder, target).mkdir(exist_ok=True)
            for file in filter(Path.is_file, target.iterdir()):
                shutil.copy(file, folder / address(target))
    titles = {source: title(notebook) for source, notebook in pages.items()}
    exporter = Exporter(
        template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True
    )
    exporter.log.setLevel("ERROR")  # it would warn of every figure that has no alternative text
    for source, notebook in pages.items():
        body = exporter.from_notebook_node(notebook)[0]
        text = PAGE.format(title=titles[source], style=STYLE, menu=menu(titles, source), body=body)
        _place(folder, source).write_text(text, "utf-8")


def _place(folder: Path, source: Path) -> Path:
    path = folder / address(source)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    build(site := parser.parse_args().folder)
    print(f"Open {(site / 'index.html').resolve().as_uri()}")
