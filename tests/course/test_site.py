"""The site: its files, and then what a reader sees of them on a phone with no network."""

import re
import shutil
from urllib.parse import unquote, urlsplit

import lxml.html
import pages
import pytest
from book import DOCS, NOTEBOOKS, outputs, read
from nbformat import v4
from student_copies import FOLDER as STUDENT_COPIES

BADGE = "[![Open in Colab](https://example.invalid/badge.svg)](https://example.invalid/open)"
SLIDER = """<input id="epoch" type="range" max="9" value="0"><output id="shown"></output>
<script>epoch.oninput = () => { shown.value = `epoch ${epoch.value}`; };</script>"""


def shows(data, **metadata):
    output = v4.new_output("display_data", data, metadata=metadata)
    return v4.new_code_cell("show()", outputs=[output])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The real site, with some rarer kinds of cell added to notebook 1."""
    notebook = read(NOTEBOOKS[0])
    png = next(filter(None, (out.get("data", {}).get("image/png") for out in outputs(notebook))))
    notebook.cells += [
        v4.new_markdown_cell(f"## Added\n\n{BADGE} [Counts](results/cifar10n)"),
        shows({"image/png": png}),
        shows({"image/png": png}, **{"image/png": {"alt": "A stored title"}}),
        shows({"text/html": SLIDER, "image/png": png}),
        v4.new_code_cell("folded_away()", metadata={"jupyter": {"source_hidden": True}}),
    ]
    pages.build(folder := tmp_path_factory.mktemp("site"), {NOTEBOOKS[0]: notebook}, strict=True)
    return folder


@pytest.fixture(scope="module")
def trees(site):
    return {path: lxml.html.fromstring(path.read_bytes()) for path in site.rglob("*.html")}


@pytest.fixture
def first(site, trees):
    return trees[site / pages.address(NOTEBOOKS[0])]


def test_every_link_leads_to_a_file_and_its_heading(trees):
    ids = {path: set(tree.xpath("//@id")) for path, tree in trees.items()}
    broken = []
    for path, tree in trees.items():
        for link in tree.xpath("//@href | //@src"):
            scheme, _, file, _, heading = map(unquote, urlsplit(link))
            if not scheme:
                target = (path.parent / file).resolve() if file else path
                if not target.is_file() or (heading and heading not in ids[target]):
                    broken.append(f"{path.name}: {link}")
    assert broken == []


def test_the_menu_has_every_notebook_and_page(site, trees):
    menu = trees[site / "index.html"].xpath("//*[@class='sidebar-tree']//a/@href")
    wanted = [*NOTEBOOKS, STUDENT_COPIES, *DOCS[1:]]
    assert sorted(menu) == sorted(pages.address(page).as_posix() for page in wanted)


def test_nothing_is_loaded_from_a_network_and_a_badge_keeps_its_link(trees, first):
    loaded = [url for tree in trees.values() for url in tree.xpath("//@src | //link/@href")]
    assert [url for url in loaded if re.match("(https?:)?//", url)] == []
    assert first.xpath("//a[@href='https://example.invalid/open']/text()") == ["Open in Colab"]


def test_maths_is_mathml_with_no_latex_left(trees, first):
    assert first.xpath("//math[@display='block']//mfrac")
    for path, tree in trees.items():
        assert not any("\\" in text for text in tree.xpath("//math//text()")), path
        assert not any("$$" in text for text in tree.xpath("//article//p/text()")), path


def test_figures_are_described_by_their_stored_title_or_their_heading(trees, first):
    *_, untitled, titled = first.xpath("//article//img/@alt")
    assert re.fullmatch(r"Plot \d+, in the section “Added”", untitled)
    assert titled == "A stored title"
    for tree in trees.values():
        for image in tree.xpath("//*[contains(@class, 'cell_output')]/img"):
            assert not image.get("alt").endswith(".png")  # Sphinx's default


def test_code_that_is_folded_in_jupyter_is_folded(first):
    assert "folded_away" in first.xpath("//details[not(@open)]")[-1].text_content()


def test_the_student_copies_download_unchanged(site, trees):
    page = site / pages.address(STUDENT_COPIES)
    files = [page.parent / link for link in trees[page].xpath("//a[@download]/@href")]
    assert [file.read_bytes() for file in files] == [
        (STUDENT_COPIES / path.name).read_bytes() for path in NOTEBOOKS
    ]


def test_linked_source_code_has_a_page(site, trees):
    assert "def build(" in trees[site / "notebooks/tools/pages.py.html"].text_content()


@pytest.fixture(scope="module")
def phone():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    browser = next(found, None) or pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        size = {"width": 390, "height": 760}
        yield driver.chromium.launch(executable_path=browser).new_page(viewport=size, offline=True)


@pytest.mark.full
def test_every_page_fits_a_phone_and_asks_for_no_network(site, phone):
    requests, errors = [], []
    phone.on("request", lambda request: requests.append(request.url))
    phone.on("pageerror", lambda error: errors.append(error))
    for page in [*DOCS, *NOTEBOOKS, STUDENT_COPIES]:
        phone.goto((site / pages.address(page)).as_uri())
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390, page
        assert phone.locator("h1").first.bounding_box()["y"] < 200, page
    assert {url.partition(":")[0] for url in requests} <= {"file", "data", "blob"}
    assert errors == []


@pytest.mark.full
def test_search_finds_a_notebook(site, phone):
    phone.goto((site / "index.html").as_uri())
    phone.locator(".nav-overlay-icon").click()
    phone.get_by_placeholder("Search").fill("memorisation")
    phone.keyboard.press("Enter")
    phone.locator(f"#search-results a[href*='{NOTEBOOKS[0].stem}']").first.click()
    assert phone.locator("h1").inner_text().startswith(pages.title(NOTEBOOKS[0]))


@pytest.mark.full
def test_a_wide_table_scrolls(site, phone):
    phone.goto((site / pages.address(NOTEBOOKS[2])).as_uri())
    scroll = "all => all.map(box => { box.scrollLeft = 50; return box.scrollLeft; })"
    assert 50 in phone.locator(".text_html:has(table)").evaluate_all(scroll)


@pytest.mark.full
def test_a_figure_enlarges_and_an_outputs_script_runs(site, phone):
    phone.goto((site / pages.address(NOTEBOOKS[0])).as_uri())
    phone.get_by_role("button", name="A stored title").click()
    assert phone.locator("dialog img").bounding_box()["width"] > 2 * 390
    phone.locator("dialog").click()
    assert phone.locator("dialog").is_hidden()
    phone.locator("#epoch").fill("7")
    assert phone.locator("#shown").inner_text() == "epoch 7"
