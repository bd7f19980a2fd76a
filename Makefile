# The everyday commands. Each installs the system packages it lacks. See docs/development.md.

MODEL = HuggingFaceTB/SmolLM2-360M-Instruct
PROMPT = Explain in three sentences why the sky is blue.
ifndef JOBS
JOBS := $(shell scripts/build-jobs)
endif
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
FUZZ_FLAGS ?=

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/isotone-dev
VENV := $(or $(ISOTONE_VENV),$(CACHE)/venv)
CTEST := ctest --output-on-failure --no-tests=error --timeout 900 --parallel $(JOBS) --test-dir
# The engine's tests that have several callers at once.
CONCURRENT_TESTS := *Callers*:*/Serving.*:*WhileRequestsRun*:*KeptByContent*:*AloneOrBatched*
# Tracked files and new ones, but not those ignored or deleted.
sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
CXX_SOURCES = $(call sources,'*.h' '*.cpp' '*.cuh' '*.cu')

.PHONY: build deb wheel run test sanitize sanitize-threads fuzz test-neon conformance lint lint-format lint-python tidy format ceilings venv clean
.NOTPARALLEL:

build:
	@scripts/install-packages build
	cmake --preset release --log-level=WARNING -DISOTONE_TESTS=OFF $(CMAKE_FLAGS)
	cmake --build build --parallel $(JOBS)

deb: build
	@scripts/install-packages package
	cd build && cpack

wheel: venv
	@scripts/install-packages build python
	rm -rf build-wheel/plain build-wheel/repaired
	CMAKE_ARGS="$(CMAKE_FLAGS)" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  "$(VENV)/bin/python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build-wheel/plain .
	PATH="$(VENV)/bin:$$PATH" auditwheel repair --wheel-dir build-wheel/repaired build-wheel/plain/*.whl
	"$(VENV)/bin/python" scripts/wheel_licences.py build-wheel/repaired/*.whl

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

sanitize-threads:
	@scripts/install-packages build test python
	cmake --preset threads --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build-threads --parallel $(JOBS) --target isotone server_test engine_test
	$(CTEST) build-threads --tests-regex server
	GTEST_FILTER='$(CONCURRENT_TESTS)' $(CTEST) build-threads --tests-regex engine
	scripts/mixed_load.py build-threads/isotone

fuzz:
	@scripts/install-packages build test python fuzz
	cmake --preset fuzz --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build-fuzz --parallel $(JOBS) --target fuzzer
	scripts/fuzz.py --jobs $(JOBS) $(FUZZ_FLAGS)

test-neon:
	@scripts/install-packages build neon
	cmake --preset neon --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build-neon --parallel $(JOBS)
	$(CTEST) build-neon

conformance: build deb wheel
	@scripts/install-packages browser
	"$(VENV)/bin/python" -m pip install --quiet --no-deps --force-reinstall build-wheel/repaired/*.whl
ifndef ISOTONE_LLAMA_CPP
	@scripts/fetch-llama-cpp-data "$(VENV)/bin/python" "$(CACHE)/llama.cpp"
endif
	CMAKE_ARGS="$(CMAKE_FLAGS)" "$(VENV)/bin/python" -m pytest --durations=10 $(PYTEST_FLAGS)

lint: lint-format lint-python tidy

lint-format:
	@scripts/install-packages lint
	@clang-format --dry-run --Werror $(CXX_SOURCES)

lint-python: venv
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/mypy" $(call sources,'*.py' '*.pyi' ':!:*/test_*.py')

# The Arm and Python builds add the files that only they compile.
tidy: venv
	@scripts/install-packages build test lint neon
	cmake --preset release --log-level=WARNING $(CMAKE_FLAGS)
	cmake --preset neon --log-level=WARNING $(CMAKE_FLAGS)
	cmake --preset release --log-level=WARNING -B build-python -DISOTONE_PYTHON=ON -DISOTONE_TESTS=OFF \
	  -DPython_EXECUTABLE="$(VENV)/bin/python" -DSKBUILD_SCRIPTS_DIR=bin $(CMAKE_FLAGS)
	scripts/tidy.py --jobs $(JOBS) --build build --build build-neon --build build-python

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
	rm -rf build build-sanitize build-threads build-fuzz build-neon build-python build-wheel
