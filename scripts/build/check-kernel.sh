#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Name all that keeps the modules from being built for a kernel.
#
# usage: check-kernel.sh KDIR

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

kdir=$1
config=$kdir/.config
problems=()

[ -f "$config" ] || die "$kdir is not a kernel's build folder: it has no .config"

for option in 64BIT MODULES PROC_FS RUST INFINIBAND KPROBES KRETPROBES TRACEPOINTS \
	HAVE_FUNCTION_ARG_ACCESS_API; do
	grep -qE "^CONFIG_$option=[ym]" "$config" || problems+=("CONFIG_$option is not set")
done
! grep -q '^CONFIG_PREEMPT_RT=y' "$config" ||
	problems+=("CONFIG_PREEMPT_RT is set, and the probes take spinlocks")
! grep -q '^CONFIG_X86=y' "$config" || grep -q '^CONFIG_KPROBES_ON_FTRACE=y' "$config" ||
	problems+=("CONFIG_FUNCTION_TRACER is not set, without which an x86 probe cannot tell its context")

version=$(sed -nE 's/^# Linux\/[^ ]+ ([0-9]+\.[0-9]+).*/\1/p' "$config")
[ -z "$version" ] || ! is_too_old "$version" ||
	problems+=("it is Linux $version, and the modules need the Rust API of ${SUPPORTED_SERIES[0]} or later")
[ -f "$kdir/rust/libkernel.rmeta" ] ||
	problems+=("it has no Rust metadata (rust/libkernel.rmeta), which headers packages leave out: \
see Documentation/building.rst")
[ -s "$kdir/Module.symvers" ] ||
	problems+=("it has no Module.symvers: build the kernel, or copy that from its headers package")

[ ${#problems[@]} = 0 ] || die "cannot build for $kdir:$(printf '\n  - %s' "${problems[@]}")"
