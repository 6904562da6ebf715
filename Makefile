# SPDX-License-Identifier: GPL-2.0
# The commands for people. Kbuild reads the file named Kbuild, not this one.

ENTER := scripts/enter.sh
export B KDIR KSRC RUN T
LOADS ?= 500
SEED ?= 1

# Only snap_builds and foreign_core need the slow ones.
TEST_BUILDS := basics
test: TEST_BUILDS := all
selftest: TEST_BUILDS := $(if $(T),$(if $(findstring snap_builds,$(T))$(findstring foreign_core,$(T)),all,basics),all)

.PHONY: help setup lab run vm test lint selftest stress bench fuzz format docs modules tool \
	install uninstall deb intree test-deb test-builtin test-cross test-debug test-intree \
	test-mlx5 test-slurm test-upstream clean
.NOTPARALLEL:

help:
	@echo 'make run                 set up, boot the lab and show rdmadiag at work'
	@echo 'make test                linters, host tests and selftests'
	@echo 'make selftest [T=NAME]   the selftests, or one file or case: T=snap_rxe:rnr'
	@echo 'make stress [SEED=N]     load and unload the modules LOADS=500 times, with fault injection'
	@echo 'make lint, make format   the linters alone; reformat the source'
	@echo 'make bench [B=ring]      a benchmark beside its baseline; the last line is JSON'
	@echo 'make fuzz [T=TARGET]     fuzz the parsers of rdmadiag, under caps on memory and time'
	@echo 'make vm [RUN=FILE]       a root shell in the lab, or run FILE there'
	@echo 'make modules [KDIR=DIR]  the modules, into build/'
	@echo 'make tool                rdmadiag for this host, into build/'
	@echo 'make install, uninstall  install what those two built, or remove it'
	@echo 'make deb                 Debian packages of the tool and for DKMS, into build/'
	@echo 'make intree KSRC=DIR     graft the modules into a kernel tree'
	@echo 'make docs                the manual, as HTML'
	@echo 'make test-KIND           a slow test: deb, builtin, cross, debug, mlx5, slurm or upstream'
	@echo 'LAB_SERIES=7.2 make ...  any of these, with that series of Linux'
	@echo "make clean               remove this checkout's build products"

setup:
	@scripts/setup/root.sh
	@$(ENTER) scripts/setup/series.sh
	@$(ENTER) scripts/setup/kernel.sh

lab:
	@scripts/setup/root.sh
	@$(ENTER) scripts/setup/series.sh
	@$(ENTER) scripts/build/lab.sh $(TEST_BUILDS)

run: lab
	@LAB_NIC=mlx5 $(ENTER) scripts/lab/vm.sh scripts/lab/demo.sh

vm:
	@[ -z "$$RUN" ] || { [ -f "$$RUN" ] && [ -x "$$RUN" ]; } || \
		{ echo "error: RUN=$$RUN is not an executable file" >&2; exit 2; }
	@$(MAKE) --no-print-directory lab
	@if [ -z "$$RUN" ]; then $(ENTER) scripts/lab/vm.sh; else \
		folder=$$(realpath "$$(dirname "$$RUN")"); \
		$(ENTER) --bind "$$folder" scripts/lab/vm.sh "$$folder/$$(basename "$$RUN")"; fi

test: lab
	@$(ENTER) tests/suites/all.sh $$T

lint: setup
	@$(ENTER) scripts/build/lint.sh

format: setup
	@$(ENTER) scripts/build/lint.sh --fix

selftest: lab
	@$(ENTER) scripts/lab/selftest.sh $$T

stress: lab
	@LAB_TIMEOUT=$${LAB_TIMEOUT:-$$((900 + $(LOADS) * 60))} $(ENTER) scripts/lab/vm.sh \
		tests/selftests/safety/stress.py --seed $(SEED) --loads $(LOADS) $(if $(BARE),--bare)

bench: lab
	@$(ENTER) tests/bench/run.sh $$B

fuzz:
	@scripts/setup/root.sh
	@$(ENTER) scripts/build/fuzz.sh $(if $(RUNS),--runs $(RUNS)) $(if $(SEED),--seed $(SEED)) $$T

modules: $(if $(KDIR),,setup)
	@scripts/build/modules.sh

tool:
	@scripts/build/tool.sh

install:
	@scripts/package/install.sh

uninstall:
	@scripts/package/install.sh --remove

docs: setup
	@$(ENTER) scripts/build/docs.sh

deb: setup
	@scripts/package/deb.sh

intree:
	@scripts/package/intree.sh "$$KSRC"

test-deb: deb
	@tests/suites/deb.sh

test-builtin test-cross test-debug test-intree test-mlx5 test-slurm test-upstream: lab
	@$(ENTER) tests/suites/$(@:test-%=%).sh $$T

clean:
	@bash -c '. scripts/lib.sh && rm -rf "$$OUT" build'
