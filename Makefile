PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench gpu

demo: .venv/.runtime
	$(BIN)/hdsdr demo

# One BLAS thread per worker: the problems are small and the workers fill the cores.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadgroup --maxprocesses 8 -p no:benchmark

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev
	$(BIN)/python -m docs.build_api

bench: .venv/.dev
	$(BIN)/pytest -q bench --benchmark-quiet

# Installs nothing, so that it works offline: PYTHON must have CuPy and the `dev` extra.
gpu:
	$(PYTHON) -c "import hdsdr; hdsdr.stream([[0]], device='cuda')"
	$(PYTHON) -m pytest -q -m gpu tests bench --benchmark-quiet \
		--junitxml "$${HDSDR_RESULTS:-bench/results}/gpu.xml"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/.runtime
