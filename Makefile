# A front for CMake. Pass CMake options as in: make CMAKE_FLAGS=-DSAMEBITS_CUDA=OFF
CMAKE_FLAGS ?=
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
VENV ?= .venv

export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
unexport MAKEFLAGS

.PHONY: all demo test lint clean
.NOTPARALLEL:

# $(call compile,CMAKE OPTIONS)
define compile
cmake -S . -B build --log-level=NOTICE $(1) $(CMAKE_FLAGS)
MAKEFLAGS=--no-print-directory cmake --build build
endef

all:
	@scripts/install_packages.sh build
	$(call compile)

demo: all
	@scripts/demo.sh

# Installing and the Python tests use one core at most, so other work runs beside them, and gives way.
test:
	@scripts/install_packages.sh build test
	$(call compile,-DSAMEBITS_TESTS=ON)
	scripts/side_by_side.sh "scripts/test.sh $(VENV)" "nice scripts/test_compilers.sh" \
		"nice scripts/test_other_cpus.sh"

lint:
	@scripts/install_packages.sh build lint
	@scripts/install_python.sh $(VENV) tests/requirements.txt scripts/requirements.txt
	$(call compile,-DSAMEBITS_TESTS=ON -DSAMEBITS_WERROR=ON)
	scripts/lint.sh $(VENV)

clean:
	rm -rf build
