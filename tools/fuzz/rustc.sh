#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Cargo's workspace wrapper for the fuzzer: compile a crate with checks and coverage counters.

exec "$@" -Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module \
	-Cllvm-args=-sanitizer-coverage-level=3 \
	-Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
	-Cllvm-args=-sanitizer-coverage-pc-table \
	-Cllvm-args=-sanitizer-coverage-trace-compares
