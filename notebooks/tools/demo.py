"""Run notebooks 1 to 3 through papermill, print the table of methods, and render the pages."""

import argparse
from io import StringIO
from pathlib import Path

import pages
import pandas as pd
import papermill
from book import NOTEBOOKS, hide_progress_bars, tagged
from traitlets.config import Config

ENCRYPTED = Config(KernelManager={"transport_encryption": "auto"})  # or each kernel warns


def demo(folder: Path, preset: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    hide_progress_bars()
    fresh = {}
    for path in NOTEBOOKS[:3]:
        print(f"Running {path.name}", flush=True)
        fresh[path] = papermill.execute_notebook(
            path, folder / path.name, {"preset": preset}, cwd=folder, config=ENCRYPTED
        )
    pages.build(folder, fresh)
    *caption, table = tagged(fresh[NOTEBOOKS[2]], "summary")[0].outputs
    print("\n" + "".join(part.text for part in caption))
    # The notebook's plain text is folded to 80 columns, so we take its HTML.
    print(pd.read_html(StringIO(table.data["text/html"]), index_col=0)[0].to_string())
    print("\nThe pages of this run, with their figures:")
    for path in fresh:
        print(f"  {(folder / pages.address(path)).resolve().as_uri()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--preset", default="quick")
    demo(**vars(parser.parse_args()))
