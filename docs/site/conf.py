"""Sphinx's settings, for what notebooks/tools/pages.py gathers. No page may go online."""

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

project = html_title = "Small-Vote"
extensions = ["myst_nb"]
exclude_patterns = ["downloads", "notebooks/exercises/*.ipynb"]
highlight_language = "text"
smartquotes = False  # it would turn --flag into a dash
suppress_warnings = ["myst.header", "misc.highlighting_failure"]  # GitHub and Jupyter allow both

myst_enable_extensions = ["dollarmath", "amsmath", "html_image"]
myst_dmath_double_inline = True
myst_heading_anchors = 6

nb_execution_mode = "off"
nb_merge_streams = True
nb_code_prompt_show = "Show the code"
nb_code_prompt_hide = "Hide the code"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["course.css"]
html_js_files = ["enlarge.js"]
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # it fetches each page, which browsers forbid under file://


def write_mathml(writer: HTML5Translator, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, whereas MathJax comes from the network."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def spell_out_remote_images(app: Sphinx, page: nodes.document) -> None:
    """Such as the Colab and Binder badges, whose links stay."""
    for image in list(page.findall(nodes.image)):
        if "://" in image["uri"]:
            image.parent.replace(image, nodes.Text(image.get("alt") or image["uri"]))


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("doctree-read", spell_out_remote_images)
