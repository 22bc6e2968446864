PYTHON ?= python3
UV_VERSION := 0.14
UV := .tools/bin/uv
BIN := .venv/bin
# pyenv's shims answer for versions that are not active, and then fail. Its real interpreters work.
SEARCH_PATH = $(shell { ls -d "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/*/bin; echo "$$PATH" | tr : '\n'; } \
	2>/dev/null | grep -v '/shims/*$$' | paste -sd: -)

.PHONY: demo test soak lint bench protos install

demo: install
	$(BIN)/tensorgate demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

soak: install
	SOAK=1 $(BIN)/pytest -s $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

protos: install
	cd gateway/tensorgate/formats/proto && $(CURDIR)/$(BIN)/python -m grpc_tools.protoc -I. -odescriptors.binpb *.proto

# uv finds the Python that .python-version names, or downloads it.
install: $(UV)
	UV_PYTHON_SEARCH_PATH="$${UV_PYTHON_SEARCH_PATH:-$(SEARCH_PATH)}" $(UV) sync --locked --all-extras --compile-bytecode

# Any Python will do for uv. In this folder, pyenv's python3 fails unless it has the one in .python-version.
$(UV): .python-version
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.tools"
	.tools/bin/pip install "uv>=$(UV_VERSION)"
	touch $@
