"""Users' class names in the report's figures."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib import font_manager

from svlib.course import plots


def draw(names):
    """The matrix's axes, and every warning that either figure gave."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
        plots.transition(np.eye(len(names)), names, ax)
        figure.canvas.draw()
        plots.gallery(np.zeros((len(names), 4, 4)), names, "Suspects").canvas.draw()
    plt.close("all")
    return ax, " ".join(str(warning.message) for warning in heard)


def test_long_names_leave_room_and_stay_apart():
    ax, _ = draw(
        [f"The customer wrote in to complain about the {k}" for k in ("bill", "van", "box")]
    )
    assert ax.get_position().height > 0.4
    assert len({label.get_text() for label in ax.get_yticklabels()}) == 3


@pytest.mark.parametrize("names", [["猫", "犬", "ねこ"], ["rosé", "ёж", "$5$"]])
def test_no_name_is_drawn_as_a_box(names):
    ax, heard = draw(names)
    assert "Glyph" not in heard
    assert len({label.get_text() for label in ax.get_yticklabels()}) == 3


def test_an_installed_font_is_found_for_what_the_usual_one_lacks():
    name = "\N{MATHEMATICAL BOLD SCRIPT CAPITAL A}"  # matplotlib's own STIX fonts have it
    assert (
        ord(name) not in font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    )
    ax, heard = draw([name, "b"])
    assert ax.get_yticklabels()[0].get_text() == name and not heard
