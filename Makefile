PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo test soak lint bench install

demo: install
	$(BIN)/tensorgate demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

soak: install
	SOAK=1 $(BIN)/pytest -s tests/soak tests/fuzz $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

install: $(UV)
	$(UV) sync --locked --all-extras --python .tools/bin/python

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install uv
