# Each target installs what it needs into a virtual environment in this folder, then builds.
PYTHON ?= python3
ARGS ?=
FUZZ_SECONDS ?= 600

VENV := .venv
BENCH_VENV := .venv-bench
BUILD := build/release
BIN := $(CURDIR)/$(VENV)/bin
IN_VENV := PATH="$(BIN):$$PATH"
C_FILES = $(shell find include src python tests bench examples -name '*.[ch]' -o -name '*.cpp')

.PHONY: help build demo chat test test-sanitize test-neon test-wheel bench sweep bench-ttnn lint format clean
.PHONY: train bench-training bench-kernels bench-mesh test-threads fuzz test-long
.NOTPARALLEL: # two pips must not write to one environment

help:
	@echo 'make demo           classify a photograph with ResNet-50 (ARGS=photo.jpg for your own)'
	@echo 'make chat           talk to a small language model (ARGS=--help lists the options)'
	@echo 'make train          train on handwritten digits (ARGS=--compare trains in PyTorch too)'
	@echo 'make test           run the C and Python tests (ARGS go to pytest)'
	@echo 'make bench          race other CPU runtimes (ARGS=--help lists the options)'
	@echo 'make bench-ttnn     time eager ttnn ops beside PyTorch'
	@echo 'make bench-mesh     time a Llama on one chip and on eight, and measure MPI ranks'
	@echo 'make bench-training race a training step, and measure its memory'
	@echo 'make bench-kernels  time a matmul of Metalium kernels beside the built-in one'
	@echo 'make build          only build; $(VENV)/bin then has python, tilework and twrun'
	@echo 'make sweep          compare many architectures with PyTorch (ARGS=timm:NAME for one)'
	@echo 'make test-long      run 100,000 generated ttnn chains and 5,000 generated graphs'
	@echo 'make test-sanitize  run the C tests under ASan and UBSan'
	@echo 'make test-threads   run the C tests that start threads under TSan'
	@echo 'make fuzz           fuzz each file parser for FUZZ_SECONDS=$(FUZZ_SECONDS); needs Clang'
	@echo 'make test-neon      run the C tests for 64-bit Arm under qemu-user'
	@echo 'make test-wheel     build an archive and a wheel into dist/, and try it in a new environment'
	@echo 'make lint           run the linters and the type checker; make format fixes layout'
	@echo 'make clean          remove the builds and the environments'

# $(call compile,FOLDER,CONFIGURE_OPTIONS,BUILD_OPTIONS). Ninja works out what is stale.
define compile
@$(IN_VENV) cmake -B $(1) -G Ninja -DTILEWORK_TESTS=ON $(2) $(CMAKE_FLAGS) >/dev/null
@$(IN_VENV) cmake --build $(1) $(3)
endef
CTEST = $(IN_VENV) ctest --parallel 2 --output-on-failure --no-tests=error --test-dir
WITH_PYTHON := -DTILEWORK_PYTHON=ON -DPython_EXECUTABLE="$(BIN)/python"

build: $(VENV)/build.installed
	$(call compile,$(BUILD),$(WITH_PYTHON),--target _C twrun)
	@ln -sf "$(CURDIR)/$(BUILD)/twrun" "$(BIN)/twrun"
	@printf '#!/bin/sh\nexec "%s/python" -m tilework "$$@"\n' "$(BIN)" > "$(BIN)/tilework"
	@chmod +x "$(BIN)/tilework"

demo: build $(VENV)/demo.installed
	@$(VENV)/bin/python examples/classify_photo.py $(ARGS)

chat: build $(VENV)/run.installed
	@$(VENV)/bin/python examples/chat.py $(ARGS)

train: build $(VENV)/train.installed
	@$(VENV)/bin/python examples/train_digits.py $(ARGS)

test: build $(VENV)/test.installed
	@$(IN_VENV) cmake --build $(BUILD)
	@$(CTEST) $(BUILD)
	@$(IN_VENV) TILEWORK_TEST_BUILD=$(BUILD) python -m pytest -q -n 2 --dist loadfile $(ARGS)

test-long: build $(VENV)/test.installed
	@PYTHONPATH=tests/python $(VENV)/bin/python -m generated chains 100000 $(ARGS)
	@PYTHONPATH=tests/python $(VENV)/bin/python -m generated graphs 5000 $(ARGS)

test-sanitize: $(VENV)/build.installed
	$(call compile,build/sanitize,-DTILEWORK_SANITIZE=ON -DCMAKE_C_FLAGS=-O1 -DCMAKE_BUILD_TYPE=None)
	@$(CTEST) build/sanitize

THREAD_TESTS := test_threads test_program test_ttnn test_recorder test_products test_attention \
    test_reductions test_normalize test_indexing test_image_gradients test_streamed test_order test_bands
test-threads: $(VENV)/build.installed
	$(call compile,build/threads,-DTILEWORK_SANITIZE_THREADS=ON -DCMAKE_C_FLAGS=-O1 -DCMAKE_BUILD_TYPE=None,--target $(THREAD_TESTS))
	@set -e; for test in $(THREAD_TESTS); do echo $$test; build/threads/tests/c/$$test; done

# What the fuzzers find new stays in build/fuzz/corpus, and an input that fails in build/fuzz.
FUZZERS := npy_file tensor_file program_file
FUZZ_BUILD := -DCMAKE_C_COMPILER=clang -DTILEWORK_SANITIZE=ON -DTILEWORK_FUZZ=ON -DCMAKE_C_FLAGS=-O1 \
    -DCMAKE_BUILD_TYPE=None
fuzz: build $(VENV)/run.installed
	$(call compile,build/fuzz,$(FUZZ_BUILD),--target $(FUZZERS:%=fuzz_%))
	@test -d build/fuzz/corpus || $(VENV)/bin/python tests/fuzz/write_corpus.py build/fuzz/corpus
	@set -e; for name in $(FUZZERS); do \
	    ASAN_OPTIONS=allocator_may_return_null=1 TILEWORK_THREADS=1 build/fuzz/tests/fuzz/fuzz_$$name \
	        -max_total_time=$(FUZZ_SECONDS) -timeout=60 -max_len=8192 -artifact_prefix=build/fuzz/ \
	        $(ARGS) build/fuzz/corpus/$$name tests/fuzz/seeds/$$name; \
	done

test-neon: $(VENV)/build.installed
	$(call compile,build/aarch64,--toolchain cmake/aarch64.cmake)
	@$(CTEST) build/aarch64 -E 'arguments|card_plan' # slow when emulated, and not about kernels

test-wheel: $(VENV)/test.installed
	@$(IN_VENV) PYTHON="$(PYTHON)" tools/check_wheel.sh $(ARGS)

bench: build $(BENCH_VENV)/bench.installed
	@PATH="$(CURDIR)/$(BUILD):$$PATH" $(BENCH_VENV)/bin/python -m bench $(ARGS)

sweep: build $(BENCH_VENV)/bench.installed
	@$(BENCH_VENV)/bin/python -m bench.sweep $(ARGS)

bench-ttnn: build $(VENV)/run.installed
	@$(VENV)/bin/python -m bench.eager $(ARGS)

bench-kernels: build $(VENV)/run.installed
	@$(VENV)/bin/python -m bench.kernels $(ARGS)

bench-mesh: build $(VENV)/demo.installed
	@$(VENV)/bin/python -m bench.mesh $(ARGS)

bench-training: build $(BENCH_VENV)/bench.installed
	@$(BENCH_VENV)/bin/python -m bench.training $(ARGS)

lint: build $(VENV)/lint.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/python tools/check_layers.py
	@$(VENV)/bin/clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/python tools/clang_tidy.py $(BUILD)

format: $(VENV)/lint.installed
	$(VENV)/bin/ruff format
	@$(VENV)/bin/clang-format -i $(C_FILES)

clean:
	rm -rf build dist $(VENV) $(BENCH_VENV) python/tilework/*.so

# A .pth file lets an environment import the packages from this checkout.
$(VENV)/created $(BENCH_VENV)/created:
	@PYTHON="$(PYTHON)" CC="$(CC)" tools/check_prerequisites.sh
	@echo "Creating $(@D)"
	@$(PYTHON) -m venv $(@D)
	@site=$$($(@D)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))') && \
	    echo "$(CURDIR)/python" > "$$site/tilework.pth"
	@touch $@

define install
@echo "Installing requirements/$*.txt into $(@D); the first time takes a few minutes"
@$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r requirements/$*.txt
@touch $@
endef

$(VENV)/%.installed: $(VENV)/created $(wildcard requirements/*.txt)
	$(install)

$(BENCH_VENV)/%.installed: $(BENCH_VENV)/created requirements/bench.txt
	$(install)
