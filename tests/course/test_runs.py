"""The notebooks, run in each way that people run them."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import papermill
import pytest
import student_copies
from book import NOTEBOOKS, ROOT, complaints, outputs, read, tagged

import svlib

pytestmark = pytest.mark.full

COLAB = [
    "torch==2.11.0", "torchvision==0.26.0", "numpy==2.1.3", "scikit-learn==1.6.1", "pandas==2.2.3",
    "ipython==7.34.0", "ipykernel", "matplotlib", "seaborn",
]  # fmt: skip
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:2])


@pytest.fixture(autouse=True)
def a_students_machine(tmp_path, monkeypatch):
    """Another folder than the checkout, no datasets, and no progress bars."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SVLIB_DATA", str(tmp_path / "no-data"))
    monkeypatch.setenv("TQDM_DISABLE", "1")


def run(*command, fails=False, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert bool(done.returncode) == fails, (done.stdout + done.stderr)[-5000:]
    return done.stdout + done.stderr if fails else done.stdout


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def smoke(notebook):
    """The notebook at the smallest preset, as if a student had edited its parameters."""
    [cell] = tagged(notebook, "parameters")
    cell.source = re.sub(r'(?m)^preset = "\w+"', 'preset = "smoke"', cell.source)
    return notebook


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, after `make set-url` with its file:// URL."""
    git, folder = program("git"), tmp_path_factory.mktemp("clone")
    for name in run(git, "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run(sys.executable, folder / "notebooks/tools/set_url.py", folder.as_uri())
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run(git, *step, cwd=folder)
    return folder


@each_notebook
def test_a_blank_copy_runs_to_its_end_and_solutions_pass_with_other_parameters(path, monkeypatch):
    def said(cell):
        return "".join(output.get("text", "") for output in cell.outputs)

    monkeypatch.delenv("SVLIB_STRICT_CLAIMS", raising=False)
    notebook, solved = smoke(student_copies.student_copy(path)), read(path)
    checks = tagged(notebook, "check")
    last = [cell for cell in notebook.cells if cell.cell_type == "code"][-1]
    for exercise, check in zip(tagged(solved, "exercise"), tagged(solved, "check"), strict=True):
        notebook.cells += [nbformat.v4.new_code_cell(cell.source) for cell in (exercise, check)]
    notebook.cells.append(nbformat.v4.new_code_cell(last.source))
    done = nbclient.execute(notebook)  # in place
    assert complaints(done) == []
    numbers = [str(number + 1) for number in range(len(checks))]
    blank = "✗ Exercise {}: not yet. Fill in the ... in the cell above.\n"
    assert list(map(said, checks)) == list(map(blank.format, numbers))
    assert said(last) == f"Exercises still to do: {', '.join(numbers)}.\n"
    assert said(done.cells[-1]) == "✓ Every exercise is solved.\n"


@pytest.mark.parametrize("path", [*NOTEBOOKS[:2], NOTEBOOKS[9]], ids=lambda path: path.name[:2])
def test_with_no_noise_nothing_is_red_and_titles_withdraw_their_findings(path):
    def titles(notebook):
        return {
            out.get("metadata", {}).get("image/png", {}).get("alt") for out in outputs(notebook)
        }

    changes = {"preset": "smoke", "noise_rate": 0.0}
    done = papermill.execute_notebook(path, "out.ipynb", changes, progress_bar=False)
    assert complaints(done) == []
    assert titles(read(path)) - titles(done)  # the findings of the stored run


@pytest.mark.parametrize(
    ("file", "right", "wrong", "notebook"),
    [
        ("selectors.py", " self.choose(", " ~self.choose(", 1),
        ("hvs.py", "return global_votes + ", "return ", 2),
        ("selectors.py", "votes <= self.threshold", "votes > self.threshold", 3),
    ],
    ids=["selection inverted", "global vote dropped", "threshold inverted"],
)
def test_the_notebooks_alone_catch_a_broken_library(file, right, wrong, notebook, tmp_path):
    for folder in ("svlib", "notebooks"):
        shutil.copytree(ROOT / folder, folder)
    source = Path("svlib", file).read_text("utf-8")
    assert source.count(right) == 1, "The library has changed: choose another way to break it."
    Path("svlib", file).write_text(source.replace(right, wrong), "utf-8")
    path = f"notebooks/{NOTEBOOKS[notebook - 1].name}"
    nbval = [sys.executable, "-m", "pytest", "-x", "--nbval", "--nbval-current-env", path]
    nbval += ["--nbval-sanitize-with", "notebooks/nbval.cfg"]
    said = run(*nbval, fails=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "This claim no longer holds" in said


def test_a_built_wheel_trains_and_holds_the_stored_results(clone, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", "dist", clone)
    [wheel] = Path("dist").glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "installed", wheel)
    script = """
import svlib, svlib.results
run = svlib.train(svlib.load_dataset("mnist5k", "pair", 0.4), preset="smoke")
print(svlib.results.SHIPPED, run.epoch, svlib.load_results().key.nunique(), sep="\\n")
"""
    said = run(sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": "installed"})
    shipped, epochs, stored = said.splitlines()
    assert Path(shipped) == tmp_path.resolve() / "installed/svlib/results/shipped"
    assert int(epochs) == 4
    assert int(stored) == len(list(ROOT.glob("notebooks/results/*_" + "[0-9a-f]" * 16 + ".json")))
    assert int(stored) > 0


def test_the_demo_prints_the_methods_and_where_the_pages_are():
    said = run(sys.executable, ROOT / "notebooks/tools/demo.py", "demo", "--preset", "smoke")
    for method in ("standard", "small-loss", "small-vote", "oracle"):
        assert re.search(rf"(?m)^{method} +[01]\.\d+", said)
    third = Path("demo/notebooks", NOTEBOOKS[2].stem + ".html").resolve()
    assert third.as_uri() in said
    assert "preset smoke" in third.read_text("utf-8")  # this run's page, not the stored one


def test_papermill_takes_a_yaml_file_in_any_folder():
    Path("run.yaml").write_text("noise: symmetric\nnoise_rate: 2e-1\npreset: smoke\nseed: 7\n")
    run(sys.executable, "-m", "papermill", NOTEBOOKS[0], "done.ipynb", "-f", "run.yaml")
    done = read(Path("done.ipynb"))
    assert figures(done) == figures(read(NOTEBOOKS[0]))
    [shown] = next(cell for cell in done.cells if "svlib.load_dataset(" in cell.source).outputs
    assert re.search(r"\b(19|20|21)(\.\d)?%", shown.data["text/plain"])


def test_papermill_adds_a_users_own_method_to_the_comparison():
    [source] = re.findall(
        r"(?s)```python\n(.*?class GCE.*?)```", (ROOT / "docs/methods.md").read_text()
    )
    Path("my_methods.py").write_text(source)
    options = ["-p", "preset", "smoke", "-p", "methods", "my_methods.py:GCE(q=0.5); jocor"]
    run(sys.executable, "-m", "papermill", NOTEBOOKS[2], "done.ipynb", *options)
    table = tagged(read(Path("done.ipynb")), "summary")[0].outputs[-1].data["text/plain"]
    assert re.search(r"GCE\(q=0.5\) +0\.\d+", table) and "jocor" in table


def test_notebook_4_trains_the_methods_and_seeds_that_it_is_given(tmp_path):
    """On a dataset of a few rows, so that the grid takes seconds."""
    (folder := tmp_path / "no-data").mkdir()
    x, y = np.random.default_rng(0).integers(0, 255, (60, 8, 8, 3), np.uint8), np.arange(60) % 10
    np.savez(folder / "cifar10.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    asked = {"preset": "trial", "experiment": "fig4", "methods": "gce", "seeds": "4, 5"}
    live = {"dataset": "cifar10", "store": "kept"}
    done = papermill.execute_notebook(NOTEBOOKS[3], "done.ipynb", asked | live)
    runs = svlib.summarize(svlib.load_results("kept"))
    assert set(runs.method) == {"gce"} and set(runs.seed) == {4, 5}
    assert runs.preset.value_counts().to_dict() == {"trial": 6, "quick": 2}
    tables = [output.get("data", {}).get("text/plain", "") for output in outputs(done)]
    assert re.search(r"best test accuracy on CIFAR-10 +not tested", "".join(tables))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("noise_rte", "0.2", "Did you mean 'noise_rate'?"),
        ("noise_rate", "40", "noise_rate must be a fraction"),
        ("preset", "fast", "Choose from: smoke, quick"),
    ],
)
def test_papermill_stops_at_once_on_a_wrong_parameter(name, value, message):
    command = [sys.executable, "-m", "papermill", NOTEBOOKS[0], "done.ipynb", "-p", name, value]
    assert message in run(*command, fails=True)
    ran = [cell for cell in read(Path("done.ipynb")).cells if cell.get("execution_count")]
    assert "course.Lesson(" in ran[-1].source


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab on loopback that serves the test's folder."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    options = [
        "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}",
        "--ServerApp.port_retries=0", "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.news_url=None",
    ]  # fmt: skip
    own = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    env = os.environ | own | {"JUPYTER_TOKEN": token}
    del env["TQDM_DISABLE"]
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], env=env) as server:
        try:
            for _ in range(240):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/lab/tree/{NOTEBOOKS[0].name}?token={token}"
        finally:
            server.terminate()


def test_jupyterlab_runs_notebook_one_a_slider_and_a_sweep_with_one_quiet_bar(lab):
    browser = program("chromium", "chromium-browser", "google-chrome")
    playwright = pytest.importorskip("playwright.sync_api")
    stored, notebook = read(NOTEBOOKS[0]), smoke(read(NOTEBOOKS[0]))
    sweep = "svlib.sweep(['standard', 'hvs'], epochs=5, store=None).pipe(len)"
    slider = "course.Scrubber((plots.panels(title).figure for title in 'ab'), 'frame')"
    notebook.cells += map(nbformat.v4.new_code_cell, [slider, sweep])
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code:
        cell.outputs, cell.execution_count = [], None  # so that whatever appears is new
    nbformat.write(notebook, NOTEBOOKS[0].name)
    with playwright.sync_playwright() as driver:
        # JupyterLab draws only the cells in view, so the window is as tall as the notebook.
        size = {"width": 1100, "height": 16000}
        page = driver.chromium.launch(executable_path=browser).new_page(viewport=size)
        page.set_default_timeout(120_000)
        page.goto(lab)
        page.get_by_text(re.compile(r"\| Idle")).wait_for()
        page.locator(".lm-MenuBar").get_by_text("Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
        failure = page.locator(".jp-OutputArea [data-mime-type='application/vnd.jupyter.stderr']")
        last = page.locator(".jp-CodeCell").nth(len(code) - 1).locator(".jp-OutputArea-output")
        last.or_(failure).first.wait_for(state="attached")
        assert failure.all_inner_texts() == []
        bar = last.filter(has_text=re.compile(r"sweep.*run [01]\.[1-9]/2"))
        bar.wait_for(state="attached")
        assert last.count() == 1 and "\n" not in last.inner_text().strip()
        last.filter(has_text=re.compile(r"^\s*(\[\d+\]:)?\s*10\s*$")).wait_for(state="attached")
        texts = page.locator(".jp-OutputArea-child").all_inner_texts()
        assert failure.count() == 0 and not any("%|" in text for text in texts)
        blanks = page.locator(".jp-OutputArea-child:not(:has(img, pre, table))")
        assert blanks.evaluate_all("all => all.filter(node => node.offsetHeight > 9).length") == 0
        assert any("✓" in text for text in texts)
        images = page.locator(".jp-OutputArea img")
        drawn = images.evaluate_all("all => all.filter(i => i.naturalWidth).length")
        assert drawn == figures(stored) + 1
        still = images.last.get_attribute("src")
        page.get_by_label("frame", exact=True).click(position={"x": 3, "y": 5})
        assert images.last.get_attribute("src") != still
        folded = [cell.source.splitlines()[0] for cell in tagged(stored, "hide-input")]
        assert (
            page.locator(".jp-InputPlaceholder .jp-Placeholder-content").all_inner_texts() == folded
        )


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    """Name a folder in SVLIB_TEST_ENVS to keep the environments for the next run."""
    if kept := os.environ.get("SVLIB_TEST_ENVS"):
        yield Path(ROOT, kept)
    else:
        yield (folder := tmp_path_factory.mktemp("environments"))
        shutil.rmtree(folder)  # gigabytes


def create(prefix, *packages):
    if not prefix.exists():
        run(program("micromamba"), "create", "-y", "-p", prefix, *packages)
    return prefix / "bin/python"


@pytest.fixture(scope="module")
def colab(environments):
    python = create(environments / "colab-env", "-c", "conda-forge", "python=3.13", "pip")
    run(python, "-m", "pip", "install", "--no-compile", *COLAB)
    run(python, "-m", "ipykernel", "install", "--sys-prefix", "--name", "colab")
    return python


@pytest.mark.hosted
@each_notebook
def test_on_colabs_versions_the_file_alone_installs_and_runs(path, colab, clone, monkeypatch):
    def installed():
        return set(run(colab, "-m", "pip", "list", "--format=freeze").split())

    run(colab, "-m", "pip", "uninstall", "-y", "svlib")
    before = installed()
    shutil.copy(clone / "notebooks" / path.name, ".")
    monkeypatch.setenv("JUPYTER_PATH", str(colab.parents[1] / "share/jupyter"))
    done = papermill.execute_notebook(path.name, "done.ipynb", kernel_name="colab")
    after = installed()
    assert before < after and any(line.startswith("svlib==") for line in after)
    assert figures(done) == figures(read(path))
    del done.cells[:2]  # pip may speak in the set-up cell
    assert complaints(done) == []


@pytest.fixture(scope="module")
def binder(environments, clone):
    """repo2docker's steps, without its container."""
    python = create(environments / "binder-env", "-f", clone / "binder/environment.yml")
    path = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    run(clone / "binder/postBuild", cwd=clone, env=os.environ | path)
    assert run(python, "-c", "import torch; print(torch.version.cuda)").strip() == "None"
    return python


@pytest.mark.hosted
@each_notebook
def test_on_binders_files_it_runs_within_two_gigabytes(path, binder, clone, tmp_path):
    psutil = pytest.importorskip("psutil")
    command = [clone / "binder/start", binder, "-m", "papermill", path.name, tmp_path / path.name]
    process, peak = psutil.Popen(command, cwd=clone / "notebooks"), 0
    while process.poll() is None:
        with suppress(psutil.Error):  # one of them has just ended
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    print(f"{path.name} peaked at {peak / 1e9:.2f} GB")
    assert process.returncode == 0
    assert 0.2e9 < peak < 2e9
    assert figures(read(tmp_path / path.name)) == figures(read(path))
