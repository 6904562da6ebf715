# SPDX-License-Identifier: GPL-2.0
# What the selftests need besides the product: the fault program, an MPI job, the test device,
# modules that log into the ring, one that makes calls fail, a kernel user of mlx5, those
# written for earlier releases, and siw from the kernel's source. For snap_builds.py alone, two odd builds,
# and for foreign_core.py an ib_core from outside the tree.

KDIR ?= /lib/modules/$(shell uname -r)/build
OUTPUT ?= $(abspath ../build)
# Where the product's modules were built.
PRODUCT ?= $(OUTPUT)
CFLAGS ?= -O1 -Wall -Wextra -Werror
MPI_FLAGS ?= $(shell pkg-config --cflags --libs ompi-c)

DRIVERS := $(firstword $(wildcard $(addsuffix /drivers/infiniband/sw,$(KDIR)/source $(KDIR))))
ifeq ($(wildcard $(DRIVERS)/siw/siw.h),)
$(error KDIR=$(KDIR) has no kernel source, which the test modules are built from)
endif

RELEASES := $(patsubst fixtures/releases/%/modules,%,$(wildcard fixtures/releases/*/modules))

# kbuild SOURCE, MODULE, ARGUMENTS: make the target from that module.
define kbuild
	+$(MAKE) -C $(KDIR) M=$(1) MO=$@.d $(3) modules
	cp $@.d/$(2).ko $@
endef

.PHONY: all basics run_tests FORCE
all: basics $(addprefix $(OUTPUT)/,rdma_rxe.other ib_qpsnap.generic ib_core.other)
basics: $(addprefix $(OUTPUT)/,rdma-fault mpi-ring ib_testdev.ko siw.ko prf_test.ko rdmadiag_refuse.ko) \
	$(OUTPUT)/rdmadiag_initiator.ko $(RELEASES:%=$(OUTPUT)/release_%_c.ko)

run_tests: all
	./run.sh

$(OUTPUT)/rdma-fault: $(wildcard fixtures/fault/*.[ch])
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -libverbs -lrdmacm

$(OUTPUT)/mpi-ring: fixtures/mpi/ring.c
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $< $(MPI_FLAGS)

$(OUTPUT)/ib_testdev.ko: $(wildcard fixtures/testdev/* ../rust/helpers/bnxt_re.h) $(KDIR)/Module.symvers
	$(call kbuild,$(CURDIR)/fixtures/testdev,ib_testdev)

$(OUTPUT)/rdmadiag_refuse.ko: $(wildcard fixtures/refuse/*) $(KDIR)/Module.symvers
	$(call kbuild,$(CURDIR)/fixtures/refuse,rdmadiag_refuse)

$(OUTPUT)/rdmadiag_initiator.ko: $(wildcard fixtures/initiator/*) $(KDIR)/Module.symvers
	$(call kbuild,$(CURDIR)/fixtures/initiator,rdmadiag_initiator)

# prf_bench.ko comes with it.
$(OUTPUT)/prf_test.ko: $(wildcard fixtures/ring/* ../include/rdma/*) $(PRODUCT)/rust/libprf.rmeta \
		$(OUTPUT)/ib_testdev.ko
	$(call kbuild,$(CURDIR)/fixtures/ring,prf_test,PRODUCT=$(PRODUCT) \
		KBUILD_EXTRA_SYMBOLS="$(wildcard $(PRODUCT)/Module.symvers) $(OUTPUT)/ib_testdev.ko.d/Module.symvers")
	cp $@.d/prf_bench.ko $(@D)

# By the manual's recipe. The release's other modules come with it.
$(OUTPUT)/release_%_c.ko: $(wildcard fixtures/releases/*/modules/* ../include/rdma/* \
		$(PRODUCT)/rust/*.rmeta $(PRODUCT)/sdp_stream.o)
	$(call kbuild,$(CURDIR)/fixtures/releases/$*/modules,release_$*_c,BUILT=$(PRODUCT) \
		KCFLAGS=-I$(abspath ../include) KBUILD_EXTRA_SYMBOLS=$(wildcard $(PRODUCT)/Module.symvers))
	cp $@.d/*.ko $(@D)

$(OUTPUT)/siw.ko: $(KDIR)/Module.symvers
	$(call kbuild,$(DRIVERS)/siw,siw,CONFIG_RDMA_SIW=m)

# An rxe whose queue pairs are laid out differently, which the back end must refuse.
$(OUTPUT)/rdma_rxe.other: $(KDIR)/Module.symvers
	rm -rf $@.src
	mkdir -p $@.src
	cp $(DRIVERS)/rxe/*.[ch] $(DRIVERS)/rxe/Makefile $@.src
	sed -i 's/^\tstruct ib_qp_attr\tattr;/\tu64 moved[16];\n&/' $@.src/rxe_verbs.h
	grep -q moved $@.src/rxe_verbs.h
	$(call kbuild,$@.src,rdma_rxe,CONFIG_RDMA_RXE=m KCFLAGS=-g0)

# As MLNX_OFED builds it.
$(OUTPUT)/ib_core.other: $(KDIR)/Module.symvers
	rm -rf $@.src
	mkdir -p $@.src
	cp $(DRIVERS)/../core/*.[ch] $@.src
	sed 's/^obj-[^ ]*/unused/' $(DRIVERS)/../core/Makefile >$@.src/Makefile
	$(call kbuild,$@.src,ib_core,obj-m=ib_core.o KCFLAGS="-g0 -O1 -w -I$@.src")

# ib_qpsnap as it is built where there are no private headers.
$(OUTPUT)/ib_qpsnap.generic: FORCE
	$(call kbuild,$(abspath ..),ib_qpsnap,ib-src=/nonexistent CONFIG_INFINIBAND_DIAG_SAMPLES= KRUSTFLAGS=-Dwarnings)
