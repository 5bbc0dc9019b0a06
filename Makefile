# Each target makes the virtual environment that it needs, except gpu-check, which uses $(PYTHON)
# as it is and so needs no network.
PYTHON ?= python3
TORCH ?= torch==2.13.0
JOBS ?= 2
TOOLKITS ?= build/toolkits
CUDA_RELEASES ?= 12.0 12.4 12.8

# These environments run on the CPU, so they skip the minutes that nvcc takes.
CPU_ONLY := COCO_LOSS_CUDA=0
VENV := .venv
EXTRAS := test,lint,examples,reorder,report
# The tests call only their CTC code. Their dependencies would bring another torch.
FRAMEWORKS := speechbrain==1.1.2 espnet==202511
# Idle OpenMP threads would spin against the other test process.
PYTEST := OMP_WAIT_POLICY=PASSIVE $(abspath $(VENV))/bin/python -m pytest -q -n $(JOBS)
NATIVE_FILES := $(shell find csrc -type f) $(wildcard tests/*/*.cpp tests/*/*.h)

.PHONY: build test test-cuda test-toolkits test-neon cuda-report sanitize lint demo study study-quick bench gpu-check

# $(call environment,folder,extras). torch comes first, so that the extras accept this release.
define environment
	$(PYTHON) -m venv $(1)
	$(1)/bin/pip install --quiet --no-compile "$(TORCH)" "setuptools>=77" pybind11 ninja
	$(CPU_ONLY) $(1)/bin/pip install --quiet --no-compile --no-build-isolation --editable ".[$(2)]"
endef

$(VENV)/installed: pyproject.toml
	$(call environment,$(VENV),$(EXTRAS))
	$(VENV)/bin/pip install --quiet --no-compile --no-deps $(FRAMEWORKS)
	touch $@

.venv-demo/installed: pyproject.toml
	$(call environment,.venv-demo,demo)
	touch $@

build: $(VENV)/installed
	$(CPU_ONLY) $(VENV)/bin/python setup.py --quiet build_ext --inplace

test: build
	$(PYTEST)

test-cuda: build
	$(PYTEST) --backends shim

cuda-report: build
	$(VENV)/bin/python -m tools.cuda_report $(ARGS)

$(TOOLKITS)/%/bin/nvcc:
	micromamba create --quiet --yes --prefix $(abspath $(TOOLKITS))/$* --override-channels \
	  --channel conda-forge cuda-version=$* cuda-nvcc-impl cuda-cudart-static

# Needs micromamba, and a host compiler that the oldest toolkit accepts: GCC 12 or older.
test-toolkits: build $(CUDA_RELEASES:%=$(TOOLKITS)/%/bin/nvcc)
	for release in $(CUDA_RELEASES); do \
	  CUDA_HOME=$(abspath $(TOOLKITS))/$$release \
	    $(PYTEST) -n 0 -s --backends shim --huge -m "toolchain and huge" || exit; \
	done

# Needs g++-aarch64-linux-gnu and qemu-user.
test-neon: build
	$(VENV)/bin/python -m tests.native.neon

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(NATIVE_FILES)

# In a copy of the tree, so that the ordinary build stays as it is. The C++ library is preloaded too,
# or AddressSanitizer could not find the function that throws.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
IN_COPY := cd build/sanitize && CXXFLAGS="$(SANITIZERS) -O1 -g1" LDFLAGS="$(SANITIZERS)"
sanitize: $(VENV)/installed
	mkdir -p build/sanitize
	cp -pR coco_loss csrc docs tests tools *.py *.md pyproject.toml build/sanitize
	rm -f build/sanitize/coco_loss/*.so
	$(IN_COPY) $(CPU_ONLY) $(abspath $(VENV))/bin/python setup.py --quiet build_ext --inplace
	$(IN_COPY) $(abspath $(VENV))/bin/python -c "import tests.shim as shim; shim.build_shim()"
	$(IN_COPY) ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  $(PYTEST) --backends cpu,shim tests/core tests/vocab tests/solvers

demo: .venv-demo/installed
	$(CPU_ONLY) .venv-demo/bin/python setup.py --quiet build_ext --inplace
	.venv-demo/bin/python -m examples.demo

study: build
	$(VENV)/bin/python -m examples.study

study-quick: build
	$(VENV)/bin/python -m examples.study --preset quick

bench: build
	$(CPU_ONLY) $(VENV)/bin/pip install --quiet --no-compile --no-build-isolation --editable ".[bench]"
	$(VENV)/bin/python -m bench

gpu-check:
	$(PYTHON) -m tools.gpu_check $(STAGES) $(if $(OUT),--out $(OUT))
