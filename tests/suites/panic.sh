#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check that failures outlast a real panic, in ramoops and on the console.
# Runs in the Debian root, after build/lab.sh.

# crash is called by name.
# shellcheck disable=SC2317

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

disk=$(mktemp -d)
trap 'rm -rf "$disk" "$disk.ram"' EXIT
export LAB_RAM=$disk.ram LAB_MEMORY=512M LAB_CONSOLE=$disk/console
failed=0

# The job's own folder is the one that the lab can write to.
printf '#!/bin/bash\nexec %q "$@"\n' "$TOP/tests/suites/panic/boot.py" >"$disk/job"
chmod +x "$disk/job"

# crash BOOT: that boot has to end in the panic that it asks for, and have no other problem.
crash() {
	! "$TOP/scripts/lab/vm.sh" "$disk/job" "$1" || return
	cp "$disk/console" "$OUT/panic-$1.log"
	[[ $(grep -E "$SPLAT" "$disk/console") =~ ^[^$'\n']*'not syncing: sysrq triggered crash'.?$ ]]
}

verdict "panic: the first boot panics just after its failures" "$OUT/panic.log" crash first
verdict "panic: the second finds them in ramoops, and explains them" "$OUT/panic.log" crash second
verdict "panic: its own console gives the cause of every kind of failure" "$OUT/panic.log" \
	env PYTHONPATH="$TOP/tests" "$TOP/tests/suites/panic/console.py" "$OUT/cargo/release/rdmadiag" "$disk"
exit "$failed"
