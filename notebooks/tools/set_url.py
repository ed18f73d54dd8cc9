"""Write the repository's address into the set-up cells, and add the Colab and Binder links."""

import argparse
import re
from urllib.parse import quote

import nbformat
import student_copies
from book import NOTEBOOKS, ROOT, read

LINKS = re.compile(r"<!-- links -->.*?<!-- /links -->", re.DOTALL)


def public_url(url: str) -> str:
    """An address that works without keys. One with a password in it is refused, not published."""
    url = re.sub(r"^git@([\w.-]+):", r"https://\1/", url).rstrip("/")
    if not re.fullmatch(r"(https://[\w.-]+(:\d+)?|file://)(/[\w.~%+-]+)+", url):
        raise SystemExit("Give the public address: make set-url URL=https://github.com/OWNER/NAME")
    if not url.startswith("https://github.com/"):
        return url
    if url.count("/") != 4:
        raise SystemExit("Give the repository itself, as https://github.com/OWNER/NAME.")
    return url.removesuffix(".git")


def links(url: str, branch: str, notebook: str) -> str:
    """Only the badges that will open: Colab reads GitHub alone, and Binder any public host."""
    badges, repository = [], f"git/{quote(url, safe='')}"
    if (name := url.removeprefix("https://github.com/")) != url:
        repository, colab = f"gh/{name}", "https://colab.research.google.com"
        page = f"{colab}/github/{name}/blob/{quote(branch)}/notebooks/{notebook}"
        badges.append(f"[![Open in Colab]({colab}/assets/colab-badge.svg)]({page})")
    if url.startswith("https://"):
        page = f"{repository}/{quote(branch, safe='')}?urlpath=lab/tree/notebooks/{notebook}"
        binder = "https://mybinder.org"
        badges.append(f"[![Open in Binder]({binder}/badge_logo.svg)]({binder}/v2/{page})")
    return "\n".join(["<!-- links -->", *badges, "<!-- /links -->"])


def with_links(markdown: str, block: str) -> str:
    return LINKS.sub(block, markdown) if LINKS.search(markdown) else f"{markdown}\n\n{block}"


def set_url(url: str, branch: str) -> None:
    url = public_url(url)
    for path in NOTEBOOKS:
        notebook = read(path)
        opening = notebook.cells[0]
        opening.source = with_links(opening.source, links(url, branch, path.name))
        for cell in notebook.cells:
            cell.source = re.sub(r"(?m)^REPOSITORY = .*$", f'REPOSITORY = "{url}"', cell.source)
        nbformat.write(notebook, path)
    student_copies.main()
    readme = ROOT / "README.md"
    block = links(url, branch, NOTEBOOKS[0].name)
    readme.write_text(with_links(readme.read_text("utf-8"), block), "utf-8")
    print(f"The notebooks and the README now point to {url}. Commit them, and push.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--branch", default="main")
    set_url(**vars(parser.parse_args()))
