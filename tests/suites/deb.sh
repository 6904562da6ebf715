#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Test the packages in build/ on a fresh Debian that has neither the checkout nor the cache.
# Compiling under emulation would take an hour, so they are installed in a chroot, which
# then boots as the guest. Runs on the host, after deb.sh.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

WORK=$OUT/test-deb
FRESH=$WORK/root
RELEASE=$(cat "$KERNEL/release")

install_packages() {
	local options=() folder

	mkdir -p "$WORK/test"
	cp "$TOP"/tools/packaging/test/{lib,install,guest}.sh "$TOP/tests/fixtures/lab-net.sh" \
		"$TOP"/build/rdmadiag{,-dkms}_*.deb "$WORK/test/"
	# Removal runs depmod in the guest, which reads every module: keep only those it needs.
	options+=('--dpkgopt=path-exclude=/usr/lib/modules/*/kernel/*')
	for folder in drivers/infiniband/{core,sw} drivers/net/veth 'net/ipv?/*udp_tunnel' lib/crc \
		fs/configfs; do
		options+=("--dpkgopt=path-include=/usr/lib/modules/*/kernel/$folder*")
	done
	# shellcheck disable=SC2016
	"$TOP/scripts/setup/bootstrap.sh" "$FRESH" "${options[@]}" \
		--include=ibverbs-providers,ibverbs-utils,iproute2,sos,systemd \
		--customize-hook="copy-in $WORK/test /opt" \
		--customize-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin /opt/test/install.sh '"\
$SUITE $RELEASE $(cat "$KERNEL/version")"' >"$1/opt/test/results" || true'
}

# The lab's initramfs lays a second folder over the root, and starts lab-init from it.
boot() {
	local layer=$WORK/layer share=security_model=none,multidevs=remap,readonly=on

	"$TOP/scripts/enter.sh" scripts/lab/stage.sh
	install -D -m 644 -t "$layer/etc/systemd/system" "$TOP/tools/packaging/test/guest.service"
	mkdir -p "$layer/usr/local/sbin"
	ln -sf /usr/lib/systemd/systemd "$layer/usr/local/sbin/lab-init"
	tr -d - </proc/sys/kernel/random/uuid >"$layer/etc/machine-id"

	"$TOP/scripts/enter.sh" timeout -k 5 "${LAB_TIMEOUT:-1800}" qemu-system-x86_64 \
		-nodefaults -display none -no-reboot -nic none -machine q35 -cpu Nehalem -m 2G -smp 2 \
		-kernel "$FRESH/usr/lib/modules/$RELEASE/vmlinuz.unsigned" -initrd "$LAB/initrd" \
		-append "console=ttyS0 panic=-1 oops=panic mitigations=off tsc=reliable \
systemd.unit=guest.service systemd.mask=getty.target systemd.mask=timers.target \
systemd.mask=ldconfig.service no_timer_check" \
		-virtfs "local,mount_tag=root,path=$FRESH,$share" \
		-virtfs "local,mount_tag=stage,path=$layer,$share" \
		-serial stdio -serial "file:$WORK/guest" </dev/null
}

compgen -G "$TOP/build/rdmadiag-dkms_*.deb" >/dev/null || die "there are no packages: run make deb"
lock "$OUT/test-deb.lock"
rm -rf "$WORK"

progress "Installing the packages in a fresh root (about 5 minutes)" "$WORK/install.log" install_packages
tee "$WORK/results" <"$FRESH/opt/test/results"
if grep -q '^ok.*DKMS builds' "$WORK/results"; then
	progress "Booting it" "$WORK/console.log" boot
	tr -d '\r' <"$WORK/guest" | tee -a "$WORK/results"
fi
grep -q '^# finished' "$WORK/results" || echo "not ok - packages: the test ran to its end" | tee -a "$WORK/results"

failures=$(grep -c '^not ok' "$WORK/results" || true)
if [ "$failures" = 0 ]; then
	rm -rf "$FRESH"
else
	say "The root and the logs are in $WORK"
fi
echo "$(grep -c '^ok' "$WORK/results") passed, $failures failed"
[ "$failures" = 0 ]
