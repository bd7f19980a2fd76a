# The everyday commands. Each installs the system packages it lacks. See docs/development.md.

MODEL = HuggingFaceTB/SmolLM2-360M-Instruct
PROMPT = Explain in three sentences why the sky is blue.
ifndef JOBS
JOBS := $(shell scripts/build-jobs)
endif
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/isotone-dev
VENV := $(or $(ISOTONE_VENV),$(CACHE)/venv)
CTEST := ctest --output-on-failure --no-tests=error --timeout 900 --parallel $(JOBS) --test-dir
# Tracked files and new ones, but not those ignored or deleted.
sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
CXX_SOURCES = $(call sources,'*.h' '*.cpp' '*.cuh' '*.cu')

.PHONY: build run test sanitize test-neon conformance lint lint-format lint-python tidy format ceilings venv clean
.NOTPARALLEL:

build:
	@scripts/install-packages build
	cmake --preset release --log-level=WARNING -DISOTONE_TESTS=OFF $(CMAKE_FLAGS)
	cmake --build build --parallel $(JOBS)

# Both reach the program through the environment, so quotes and dollar signs stay text.
run: export RUN_MODEL := $(value MODEL)
run: export RUN_PROMPT := $(value PROMPT)
run: build
	build/isotone run "$$RUN_MODEL" "$$RUN_PROMPT"

test:
	@scripts/install-packages build test
	cmake --preset release --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build --parallel $(JOBS)
	$(CTEST) build

sanitize:
	@scripts/install-packages build test
	cmake --preset sanitize --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build-sanitize --parallel $(JOBS)
	UBSAN_OPTIONS=print_stacktrace=1 $(CTEST) build-sanitize

test-neon:
	@scripts/install-packages build neon
	cmake --preset neon --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build-neon --parallel $(JOBS)
	$(CTEST) build-neon

conformance: build venv
	@scripts/install-packages browser
ifndef ISOTONE_LLAMA_CPP
	@scripts/fetch-llama-cpp-data "$(VENV)/bin/python" "$(CACHE)/llama.cpp"
endif
	"$(VENV)/bin/python" -m pytest --durations=10 $(PYTEST_FLAGS)

lint: lint-format lint-python tidy

lint-format:
	@scripts/install-packages lint
	@clang-format --dry-run --Werror $(CXX_SOURCES)

lint-python: venv
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/mypy" $(call sources,'*.py' ':!:*/test_*.py')

# The Arm build adds the files only it compiles.
tidy:
	@scripts/install-packages build test lint neon
	cmake --preset release --log-level=WARNING $(CMAKE_FLAGS)
	cmake --preset neon --log-level=WARNING $(CMAKE_FLAGS)
	scripts/tidy.py --jobs $(JOBS) --build build --build build-neon

format: venv
	@scripts/install-packages lint
	@clang-format -i $(CXX_SOURCES)
	"$(VENV)/bin/ruff" format .

ceilings: build
	cmake --build build --parallel $(JOBS) --target ceilings

venv:
ifndef ISOTONE_VENV
	@scripts/install-packages python
	@scripts/make-venv "$(VENV)"
endif

clean:
	rm -rf build build-sanitize build-neon
