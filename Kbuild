# SPDX-License-Identifier: GPL-2.0

ib-src := $(srctree)/drivers/infiniband

ifdef KBUILD_EXTMOD
# Out of tree there is no Kconfig. A back end is built if its headers are there.
CONFIG_INFINIBAND_DIAG := m
CONFIG_INFINIBAND_PINGD ?= y
CONFIG_INFINIBAND_SDPPRF ?= y
CONFIG_INFINIBAND_QPSNAP ?= y
CONFIG_INFINIBAND_MADSTAT ?= y
CONFIG_INFINIBAND_DIAG_SAMPLES ?= $(if $(wildcard $(src)/samples),y)
CONFIG_INFINIBAND_DIAG_BNXT_RE ?= $(and $(wildcard $(ib-src)/hw/bnxt_re/roce_hsi.h), \
	$(CONFIG_INFINIBAND_BNXT_RE),$(CONFIG_SPARSEMEM_VMEMMAP))
CONFIG_INFINIBAND_DIAG_IRDMA ?= $(and $(wildcard $(ib-src)/hw/irdma/main.h),$(CONFIG_INFINIBAND_IRDMA),y)
CONFIG_INFINIBAND_DIAG_MLX5 ?= $(and $(wildcard $(ib-src)/hw/mlx5/devx.h),$(CONFIG_MLX5_INFINIBAND), \
	$(CONFIG_SPARSEMEM_VMEMMAP))
CONFIG_INFINIBAND_DIAG_RXE ?= $(if $(wildcard $(ib-src)/sw/rxe/rxe.h),y)
CONFIG_INFINIBAND_DIAG_SIW ?= $(if $(wildcard $(ib-src)/sw/siw/siw.h),y)
samples-src := $(src)/samples
else
samples-src := $(srctree)/samples/rdmadiag
endif

private-y := $(if $(wildcard $(ib-src)/core/cma_priv.h),RDMA_PRIVATE_CMA)
private-y += $(if $(wildcard $(ib-src)/core/restrack.h),RDMA_PRIVATE_RESTRACK)
private-$(CONFIG_INFINIBAND_DIAG_BNXT_RE) += RDMA_PRIVATE_BNXT_RE
private-$(CONFIG_INFINIBAND_DIAG_IRDMA) += RDMA_PRIVATE_IRDMA
private-$(CONFIG_INFINIBAND_DIAG_MLX5) += RDMA_PRIVATE_MLX5
private-$(CONFIG_INFINIBAND_DIAG_RXE) += RDMA_PRIVATE_RXE
private-$(CONFIG_INFINIBAND_DIAG_SIW) += RDMA_PRIVATE_SIW

ccflags-y := -I$(src)/include -I$(ib-src) $(addprefix -D,$(private-y))
rustflags-y := -L $(obj)/rust $(addprefix --cfg ,$(private-y))
# For rust/support/compat.rs.
rustflags-y += --cfg LINUX_$(VERSION)_$(PATCHLEVEL)

# What using RDMA takes, and what watching it takes besides.
rdma-objects := rust/rdma/lib.o rust/support/lib.o rust/bindings/lib.o rust/helpers/helpers.o
observe-objects := rust/observe/lib.o $(rdma-objects)
$(addprefix $(obj)/,$(observe-objects)): private modfile := $(obj)/rdma

# Each module links its own copy of the abstractions, so that it loads alone.
# Built in, they share one.
ifeq ($(CONFIG_INFINIBAND_DIAG),y)
obj-y += $(observe-objects)
else
own-rdma := $(rdma-objects)
own-observe := $(observe-objects)
endif

parts-$(CONFIG_INFINIBAND_PINGD) += ib_pingd.o
ib_pingd-y := rust/pingd/pingd.o $(own-rdma)

parts-$(CONFIG_INFINIBAND_SDPPRF) += sdpprf.o
sdpprf-y := rust/sdpprf/sdpprf.o rust/ring/lib.o rust/prf_sink/lib.o \
	rust/prf_sink/exports.o $(own-observe)

parts-$(CONFIG_INFINIBAND_QPSNAP) += ib_qpsnap.o
ib_qpsnap-y := rust/qpsnap/qpsnap.o rust/qpsnap/export.o rust/qpsnap/relay.o $(own-observe)

parts-$(CONFIG_INFINIBAND_MADSTAT) += ib_madstat.o
ib_madstat-y := rust/madstat/madstat.o $(own-observe)

parts-$(CONFIG_INFINIBAND_DIAG_SAMPLES) += sdp_hello.o sdp_stream.o
sdp_hello-y := samples/hello.o
sdp_stream-y := samples/stream.o $(own-rdma)

parts-$(CONFIG_INFINIBAND_DIAG_KUNIT_TEST) += rdmadiag_kunit.o
rdmadiag_kunit-y := rust/kunit/kunit.o $(own-rdma)

obj-$(CONFIG_INFINIBAND_DIAG) += $(parts-y) $(parts-m)

# Kbuild orders crates only within one Makefile, so the samples are built from here.
$(obj)/samples/%.o: $(samples-src)/%.c FORCE
	$(call if_changed_rule,cc_o_c)
$(obj)/samples/%.o: $(samples-src)/%.rs FORCE
	+$(call if_changed_rule,rustc_o_rs)

# With CLIPPY=1, refuse whatever can panic.
no-panic := $(addprefix -Dclippy::,arithmetic_side_effects expect_used \
	indexing_slicing panic todo unimplemented unreachable unwrap_used)
library = --crate-name $(1) --emit=metadata=$(obj)/rust/lib$(1).rmeta
abstraction := --extern rdma_bindings $(no-panic)
module := --extern support --extern rdma -Funsafe_code $(no-panic)

RUSTFLAGS_rust/bindings/lib.o := $(call library,rdma_bindings)
RUSTFLAGS_rust/support/lib.o := $(call library,support) $(abstraction)
RUSTFLAGS_rust/rdma/lib.o := $(call library,rdma) $(abstraction) --extern support
RUSTFLAGS_rust/observe/lib.o := $(call library,observe) $(abstraction) --extern support --extern rdma
RUSTFLAGS_rust/ring/lib.o := $(call library,ring) $(no-panic)
RUSTFLAGS_rust/prf/lib.o := $(call library,prf) $(no-panic)
RUSTFLAGS_rust/prf_sink/lib.o := $(call library,prf_sink) --extern prf --extern support $(no-panic)
RUSTFLAGS_rust/pingd/pingd.o := $(module)
RUSTFLAGS_rust/sdpprf/sdpprf.o := $(module) --extern observe \
	--extern ring --extern prf --extern prf_sink
RUSTFLAGS_rust/qpsnap/qpsnap.o := $(module) --extern observe
RUSTFLAGS_rust/madstat/madstat.o := $(module) --extern observe
RUSTFLAGS_rust/kunit/kunit.o := $(module)
RUSTFLAGS_samples/stream.o := $(module) --extern prf
# Else a pop comes between preempt_enable() and the test of its flag, on every event.
CFLAGS_rust/prf_sink/exports.o := $(call cc-option,-fno-defer-pop)

$(obj)/rust/bindings/lib.o: $(obj)/rust/bindings/generated.rs
$(obj)/rust/support/lib.o: $(obj)/rust/bindings/lib.o
$(obj)/rust/rdma/lib.o: $(obj)/rust/support/lib.o
$(obj)/rust/observe/lib.o: $(obj)/rust/rdma/lib.o
$(obj)/rust/pingd/pingd.o: $(obj)/rust/rdma/lib.o
$(obj)/rust/prf_sink/lib.o: $(obj)/rust/support/lib.o $(obj)/rust/prf/lib.o
$(obj)/samples/stream.o: $(obj)/rust/rdma/lib.o $(obj)/rust/prf/lib.o
$(obj)/rust/sdpprf/sdpprf.o: $(obj)/rust/observe/lib.o $(obj)/rust/prf_sink/lib.o \
	$(obj)/rust/ring/lib.o
$(obj)/rust/qpsnap/qpsnap.o: $(obj)/rust/observe/lib.o
$(obj)/rust/madstat/madstat.o: $(obj)/rust/observe/lib.o
$(obj)/rust/kunit/kunit.o: $(obj)/rust/rdma/lib.o

# bindgen parses with libclang whatever the compiler is, so it gets only the
# flags that decide what the headers mean.
bindgen-cflags = -Wp,-MMD,$(depfile) -w --target=$(shell $(CC) -dumpmachine) \
	$(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(ccflags-y) $(modname_flags) \
	-include $(srctree)/include/linux/compiler_types.h \
	$(filter --target=% -std=% -D% -fms-% -fshort-wchar -funsigned-char -fsanitize=kcfi, \
		$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS)) \
	-fms-extensions -fno-builtin -D__BINDGEN__ -DMODULE

quiet_cmd_rdma_bindgen = BINDGEN $@
      cmd_rdma_bindgen = $(BINDGEN) $< -o $@ \
	$(shell grep '^--' $(src)/rust/bindings/parameters) -- $(bindgen-cflags)

$(obj)/rust/bindings/generated.rs: $(src)/rust/bindings/bindings.h \
		$(src)/rust/bindings/parameters FORCE
	$(call if_changed_dep,rdma_bindgen)

export RDMA_BINDINGS := $(abspath $(obj))/rust/bindings/generated.rs
# All of prf is inline, so it is built for its metadata and never linked.
targets += rust/bindings/generated.rs rust/prf/lib.o
$(obj)/rust/prf/lib.o: private modfile := $(obj)/prf
clean-files += rust/*.rmeta

# Out of tree, CLIPPY=1 also compiles the examples in the doc comments. They are never linked.
ifeq ($(if $(KBUILD_EXTMOD),$(KBUILD_CLIPPY)),1)
documented := $(sort $(shell find $(addprefix $(src)/rust/,support rdma observe prf) -name '*.rs'))

quiet_cmd_rdma_examples = AWK     $@
      cmd_rdma_examples = awk -f $(real-prereqs) >$@

$(obj)/rust/examples.rs: $(src)/scripts/build/examples.awk $(documented) FORCE
	$(call if_changed,rdma_examples)

RUSTFLAGS_rust/examples.o := $(addprefix --extern ,support rdma observe prf) $(no-panic)
$(obj)/rust/examples.o: $(obj)/rust/observe/lib.o $(obj)/rust/prf/lib.o
$(obj)/rust/examples.o: private modfile := $(obj)/examples
always-y += rust/examples.rs rust/examples.o
endif
