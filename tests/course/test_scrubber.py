"""The picture with a slider, in a browser."""

import base64
import shutil

import matplotlib.pyplot as plt
import pytest

from svlib.course import Scrubber


@pytest.fixture
def scrubber():
    def draw(colour):
        figure = plt.figure(figsize=(1, 1), facecolor=colour)
        figure.suptitle('<b>"last"')
        return figure

    return Scrubber(map(draw, ["red", "green", "blue"]), "epoch")


def test_its_still_is_the_last_frame_and_its_title_stays_text(scrubber):
    assert len(set(scrubber.frames)) == 3 and scrubber._repr_png_() == scrubber.frames[2]
    assert scrubber._repr_html_().count("<img") == 1 and "<b>" not in scrubber._repr_html_()


@pytest.mark.full
def test_the_slider_swaps_the_picture(scrubber):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=browser).new_page()
        page.set_content(scrubber._repr_html_())
        for frame in (1, 0):
            page.get_by_label("epoch").press("ArrowLeft")
            shown = page.locator("img").get_attribute("src").partition(",")[2]
            assert base64.b64decode(shown) == scrubber.frames[frame]
