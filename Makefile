# Every command sets up .venv first, if need be. `make` alone lists them.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
PRESET ?= quick
BRANCH ?= main
COURSEWORK ?= coursework
PY := .venv/bin/python
COURSE := .venv/.course
DEV := .venv/.dev
# Stored outputs and `make test` must not depend on what this machine has downloaded.
NO_DATA := SVLIB_DATA="$(CURDIR)/build/no-data"

.PHONY: help install demo headline lab site handout marks test test-full test-hosted lint claims exercises refresh results set-url

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

install: $(COURSE) ## create .venv, and install the course in it

demo: $(COURSE) ## run notebooks 1 to 3, print the table of methods, and render the pages
	@$(PY) notebooks/tools/demo.py build/demo --preset $(PRESET)

headline: $(COURSE) ## train the README's two CIFAR-10 runs, 10 to 15 minutes each, and draw them
	@$(PY) notebooks/tools/headline.py build/headline.png

lab: $(COURSE) ## open the course in JupyterLab
	$(PY) -m jupyterlab --LabApp.default_url=/lab/tree/notebooks/01_small_loss_fails.ipynb

site: $(COURSE) ## render the course and its manual as a site with search, in build/site
	@$(PY) notebooks/tools/pages.py build/site

handout: $(COURSE) ## ROSTER=students.txt: write each student's assignment, in coursework/
	@$(PY) notebooks/tools/hand_out.py "$${ROSTER:?name a file with one student a line}" "$(COURSEWORK)"

marks: $(COURSE) ## ANSWERS=folder: mark the handed-in files, into coursework/marks.csv
	@$(PY) notebooks/tools/mark.py "$${ANSWERS:?name the folder of handed-in files}" "$(COURSEWORK)"

test: $(COURSE) ## the unit tests, then every notebook against its stored outputs
	$(NO_DATA) $(PY) -m pytest -m "not full"
	$(NO_DATA) $(PY) -m pytest --nbval --nbval-current-env --nbval-sanitize-with notebooks/nbval.cfg notebooks

test-full: $(DEV) ## the slow tests that `make test` leaves out
	$(PY) -m pytest -m "full and not hosted"

test-hosted: $(DEV) ## every notebook in environments like Colab's and Binder's
	$(PY) -m pytest -m hosted -rP

lint: $(DEV) ## ruff on all code and notebooks, mypy on svlib
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy

claims: $(COURSE) ## count how often each claim holds on 20 untried seeds, or ONLY="01 03"
	$(NO_DATA) $(PY) notebooks/tools/claims.py $(ONLY)

exercises: $(COURSE) ## regenerate the student copies in notebooks/exercises
	$(PY) notebooks/tools/student_copies.py

refresh: $(COURSE) ## rerun the notebooks in place, or ONLY="01 03"
	$(NO_DATA) $(PY) notebooks/tools/refresh.py $(ONLY)

results: $(COURSE) ## retrain the stored results in notebooks/results
	$(PY) -m svlib.experiments
	$(PY) notebooks/tools/cifar10n_summary.py
	$(PY) notebooks/tools/pretrained_summary.py
	$(PY) notebooks/tools/headline.py docs/headline.png --stored

set-url: $(COURSE) ## URL=https://github.com/OWNER/NAME: fill in the address, add Colab and Binder links
	@$(PY) notebooks/tools/set_url.py "$$URL" --branch "$(BRANCH)"

$(COURSE): pyproject.toml requirements.txt
	@test -x $(PY) || $(PYTHON) -c 'import sys; sys.exit(0 if (3, 12) <= sys.version_info < (3, 15) else \
	"Python 3.12 to 3.14 is needed. Install one, or name it, as in: make demo PYTHON=python3.13")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(PY) -m pip install -r requirements.txt
	@touch $@

$(DEV): $(COURSE)
	$(PY) -m pip install -e ".[dev,benchmark]"
	@touch $@
