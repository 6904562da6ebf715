#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check that failures outlast a real panic, in ramoops, on the console and for kdump.
# Runs in the Debian root, after build/lab.sh.

# crash and kdump are called by name.
# shellcheck disable=SC2317

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

disk=$(mktemp -d)
trap 'rm -rf "$disk" "$disk.ram"' EXIT
export LAB_RAM=$disk.ram LAB_MEMORY=768M LAB_CONSOLE=$disk/console
failed=0

# The job's own folder is the one that the lab can write to.
printf '#!/bin/bash\nexec %q "$@"\n' "$TOP/tests/suites/panic/boot.py" >"$disk/job"
chmod +x "$disk/job"

# crash BOOT: that boot has to end in the panic that it asks for, and have no other problem.
crash() {
	! "$TOP/scripts/lab/vm.sh" "$disk/job" "$1" || return 1
	cp "$disk/console" "$OUT/panic-$1.log"
	[[ $(grep -E "$SPLAT" "$disk/console") =~ ^[^$'\n']*'not syncing: sysrq triggered crash'.?$ ]]
}

# The crash kernel has no root, and ends at once. The first kernel's log is then still in memory.
kdump() {
	local image

	image=$KERNEL/image/lib/modules/$(cat "$KERNEL/release")/vmlinuz.unsigned
	rm "$LAB_RAM"
	! "$TOP/scripts/lab/vm.sh" "$disk/job" kdump "$image" || return 1
	grep 'Command line: .*crash-kernel' "$disk/console"
	grep -a -o -m 1 'ib_qpsnap: first_error status=4 name=LOC_PROT_ERR' "$LAB_RAM"
	grep -a -o -m 1 'sdpprf: [0-9][^]]*] rxe0 qp [0-9]* error LOC_PROT_ERR' "$LAB_RAM"
}

verdict "panic: the first boot panics just after its failures" "$OUT/panic.log" crash first
verdict "panic: the second finds them in ramoops, and explains them" "$OUT/panic.log" crash second
verdict "panic: its own console gives the cause of every kind of failure" "$OUT/panic.log" \
	env PYTHONPATH="$TOP/tests" "$TOP/tests/suites/panic/console.py" "$OUT/cargo/release/rdmadiag" "$disk"
verdict "panic: a crash kernel finds them in the log" "$OUT/panic.log" kdump
exit "$failed"
