PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test bench test-gpu bench-gpu

run: $(READY)
	$(BIN)/python train.py model=bpr

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

bench: $(READY)
	$(BIN)/pip install -q -c constraints.txt -e ".[bench]"
	$(BIN)/python -m benchmarks.ranking_speed

# These two use the Python on the path, which must have a CUDA build of torch.
test-gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'torch finds no CUDA device'"
	$(PYTHON) -m pytest -q tests/cuda tests/kernels tests/models -k "cuda or triton"

bench-gpu:
	$(PYTHON) -m benchmarks.gpu_speed

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
