#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check that the unit keeps snapshots across a reboot. Runs in the Debian root, after build/lab.sh.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

disk=$(mktemp -d)
trap 'rm -rf "$disk"' EXIT
failed=0

# The job's own folder is the one that the lab can write to.
printf '#!/bin/bash\nexec %q "$@"\n' "$TOP/tests/suites/reboot/boot.py" >"$disk/job"
chmod +x "$disk/job"

verdict "reboot: the first boot saves its snapshot" "$OUT/reboot.log" \
	"$TOP/scripts/lab/vm.sh" "$disk/job" bad-lkey lkey_unknown
verdict "reboot: the second boot adds its own, with the same ID" "$OUT/reboot.log" \
	"$TOP/scripts/lab/vm.sh" "$disk/job" peer-gone lkey_unknown retry_exceeded
exit "$failed"
