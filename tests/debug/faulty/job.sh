#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A job that succeeds, so that only the kernel's reports can fail the run.

modprobe rdmadiag_faulty
exit 0
