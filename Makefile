# Every target sets up what it needs. `make demo ARGS="--seed 1 --out runs/1"` passes options on.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
PEERS := .tools/peers
DRAWERS := .venv/drawers
PLAYGROUND := site/playground
NOTEBOOKS ?= $(shell find nbs -name '*.ipynb' -not -path '*/.*' | sort)

.PHONY: demo test docs lab setup export outputs results studies datasets bench gpu
.PHONY: gpu-wheels pretrained playground playground-check site-check latex-check lab-check install-check
.PHONY: test-suite test-sources

demo: setup
	$(BIN)/clear-nb demo $(ARGS)

setup: $(READY)
	@$(BIN)/python tools/opengl.py

$(READY): constraints.txt settings.ini setup.py
	$(PYTHON) tools/environment.py
	$(BIN)/python tools/install.py
	touch $@

# Tests get a cache of their own, so that they neither use nor disturb a reader's.
test: export OMP_NUM_THREADS := 1
test: export TQDM_DISABLE := 1
test: export PYTHONDONTWRITEBYTECODE :=
test: export CLEAR_NB_PRESET := tiny
test: export CLEAR_NB_DEVICE := cpu
test: export CLEAR_NB_CACHE := $(CURDIR)/.test_cache
test: setup $(PEERS) $(DRAWERS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .test_cache
	$(MAKE) --no-print-directory -j 2 test-suite test-sources

test-suite:
	$(BIN)/pytest -q -n 2 --dist worksteal -p no:nbval

# The suite runs every notebook. Here the two usual runners show that they can run them too.
test-sources:
	$(BIN)/python tools/check_export.py
	$(BIN)/mypy clear_nb
	$(BIN)/nbdev_test --n_workers 2 --path nbs/course --file_re '^0(2|4d)_'
	$(BIN)/pytest -q --nbval-lax --nbval-current-env nbs/course/02_datasets.ipynb

export: $(READY)
	$(BIN)/nbdev_export
	$(BIN)/python tools/api_reference.py

# Store the notebooks' outputs at the `quick` preset.
outputs: setup $(DRAWERS)
	CLEAR_NB_PRESET=quick $(BIN)/python tools/refresh.py $(NOTEBOOKS)

results: setup
	$(BIN)/python tools/headlines.py

studies: setup
	$(BIN)/clear-nb study studies/course/all.toml --out runs/course \
		--results results/studies.csv $(ARGS)

pretrained: setup
	$(BIN)/clear-nb study studies/course/pretrained.toml --out runs/pretrained
	$(BIN)/python tools/pretrained.py runs/pretrained/runs/*

datasets: setup
	$(BIN)/python tools/datasets.py $(ARGS)

# d3rlpy gets a folder of its own, so that the package cannot come to depend on it.
$(PEERS): tools/peers.txt | $(READY)
	$(BIN)/pip install --quiet --upgrade --no-deps --target $@ -r $<
	touch $@

# Meta-World asks for an older MuJoCo, and runs on ours.
$(DRAWERS): $(READY)
	$(BIN)/pip install --quiet --no-deps metaworld==3.1.2
	touch $@

bench: setup $(PEERS)
	PYTHONPATH=$(PEERS) $(BIN)/clear-nb bench $(ARGS)

gpu: setup $(PEERS)
	PYTHONPATH=$(PEERS) $(BIN)/python tools/gpu.py $(ARGS)

gpu-wheels: $(READY)
	$(BIN)/python tools/gpu_wheels.py $(ARGS)

$(PLAYGROUND)/node_modules/.package-lock.json: $(PLAYGROUND)/package-lock.json
	npm ci --silent --prefix $(PLAYGROUND)

$(PLAYGROUND)/dist/sizes.json: $(PLAYGROUND)/node_modules/.package-lock.json tools/playground.py \
		$(wildcard clear_nb/pretrained/*) | $(READY)
	$(BIN)/python tools/playground.py

playground: $(PLAYGROUND)/dist/sizes.json
	npm run --silent --prefix $(PLAYGROUND) build

docs: playground
	sh tools/quarto.sh render

site-check: setup docs
	npm run --silent --prefix $(PLAYGROUND) check
	$(BIN)/python tools/site_check.py

latex-check: $(READY)
	$(BIN)/python tools/latex_check.py

playground-check: setup docs
	$(BIN)/python tools/playground_check.py results/playground.json

lab-check: setup
	rm -rf runs/lab-check
	$(BIN)/python tools/lab_check.py runs/lab-check
	cp runs/lab-check/course.csv results/

install-check: setup
	$(BIN)/python tools/install_check.py $(ARGS)

lab: setup
	$(BIN)/jupyter lab nbs/index.ipynb $(ARGS)
