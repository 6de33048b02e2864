PYTHON ?= python3
BIN := .venv/bin

# pip compiles nothing, as few of the modules are ever imported. Python must then cache those few.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench bench-encoding bench-serving bench-learn bench-labelling bench-guard kill-check gpu-check model-check slurm-check docs tutorials

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@

demo: .venv/.installed
	$(BIN)/birt-tui run digits --headless

test: .venv/.installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.data

bench-encoding: .venv/.installed
	$(BIN)/pip install --quiet --no-deps openvino # its dependencies include telemetry
	$(BIN)/python -m benchmarks.encoding
	$(BIN)/python -m benchmarks.encoding --model google/siglip2-base-patch16-224

bench-learn: .venv/.installed
	$(BIN)/python -m benchmarks.learn "$(PHOTOS)"

bench-serving: .venv/.installed
	$(BIN)/python -m benchmarks.serving

bench-labelling: .venv/.installed
	$(BIN)/python -m benchmarks.labelling "$(PHOTOS)"

bench-guard: .venv/.installed
	$(BIN)/python -m benchmarks.guard "$(PHOTOS)" "$(WORK)"

kill-check: .venv/.installed
	$(BIN)/python -m tests.models.life 300
	$(BIN)/python -m benchmarks.queue_kills

gpu-check: .venv/.installed
	$(BIN)/python -m benchmarks.gpu

model-check: .venv/.installed
	$(BIN)/pytest -m hub tests/backbones/test_pretrained.py

slurm-check: .venv/.installed
	$(BIN)/python scripts/slurm_check.py

docs: .venv/.installed
	$(BIN)/birt-tui presets reference > docs/preset-reference.md

tutorials: .venv/.installed
	$(BIN)/python scripts/tutorials.py
