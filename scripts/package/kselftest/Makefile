# SPDX-License-Identifier: GPL-2.0
# The selftests of rdmadiag as kselftest runs them. build.mk has the rules.

TEST_PROGS := rdmadiag.sh
TEST_FILES = $(filter-out Makefile build.mk config settings $(TEST_PROGS) %.d, \
	$(wildcard *)) $(built)
built = $(shell find $(OUTPUT) -maxdepth 1 -name '*.ko' -o -name 'rdma-*' -type f)
EXTRA_CLEAN = $(built) $(OUTPUT)/*.ko.d

include ../lib.mk

KDIR ?= $(abspath $(or $(KBUILD_OUTPUT),$(O),$(top_srcdir)))

all:
	$(MAKE) -f build.mk KDIR=$(KDIR) OUTPUT=$(abspath $(OUTPUT)) \
		PRODUCT=$(KDIR)/drivers/infiniband/diag basics
