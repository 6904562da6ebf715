#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check what the packages and "make install" hold, without installing either. Runs in
# the Debian root, after build/lab.sh.

# The cases are called by name.
# shellcheck disable=SC2317

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../../scripts/lib.sh"
# shellcheck source=tools/packaging/test/lib.sh
. "$TOP/tools/packaging/test/lib.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

both_are_built() {
	"$TOP/scripts/package/deb.sh" --here "$work"
	dpkg-deb --raw-extract "$work"/rdmadiag_*.deb "$work/tool"
	dpkg-deb --raw-extract "$work"/rdmadiag-dkms_*.deb "$work/dkms"
}

the_tool_has_its_pages_and_completions() {
	cd "$work/tool/usr"
	prints "^rdmadiag $(sed -n 's/^Version: //p' ../DEBIAN/control)$" bin/rdmadiag --version
	ls share/man/man1/rdmadiag{,-snap-list}.1.gz share/zsh/vendor-completions/_rdmadiag \
		share/fish/vendor_completions.d/rdmadiag.fish share/rdmadiag/prometheus/rdmadiag.rules.yml \
		share/doc/rdmadiag/{index.rst,html/walkthrough.html} \
		lib/python3/dist-packages/sos/report/plugins/rdmadiag.py
	test -x libexec/rdmadiag/slurm-prolog
	test -x libexec/rdmadiag/slurm-epilog
	# shellcheck disable=SC2016
	prints '^watch$' bash -c '. share/bash-completion/completions/rdmadiag
		COMP_WORDS=(rdmadiag snap wa) COMP_CWORD=2
		_rdmadiag rdmadiag wa snap && echo "${COMPREPLY[@]}"'
}

# Every file that the build in the checkout read from the checkout, by Kbuild's own account.
DKMS_has_every_source_that_the_build_reads() {
	local files

	files=$(find "$STOCK_MODULES" -name '.*.cmd' -exec grep -ohE "$TOP/(rust|include)/[^ ]+\.(rs|c|h)\b" {} + |
		sed "s|^$TOP/||" | sort -u)
	grep -x rust/rdma/lib.rs <<<"$files"
	cd "$work"/dkms/usr/src/rdmadiag-*
	xargs ls Kbuild rust/bindings/parameters <<<"$files"
	# shellcheck disable=SC2016
	prints "^${MODULES[*]}$" bash -c '. ./dkms.conf && echo "${BUILT_MODULE_NAME[@]}"'
}

install_honours_the_prefix_and_uninstall_undoes_it() {
	export DESTDIR="$work/a root" PREFIX=/opt/diag RDMADIAG_TOOL=$OUT/cargo/release/rdmadiag
	export RDMADIAG_MODULES=$STOCK_MODULES

	"$TOP/scripts/package/install.sh"
	cd "$DESTDIR"
	ls "lib/modules/$(cat "$KERNEL/release")/updates/ib_madstat.ko" opt/diag/bin/rdmadiag \
		usr/lib/python3/dist-packages/sos/report/plugins/rdmadiag.py
	prints '\.h$' find opt/diag/include/rdmadiag
	grep '^ExecStart=/opt/diag/bin/rdmadiag ' opt/diag/lib/systemd/system/*.service
	grep -x RDMADIAG=/opt/diag/bin/rdmadiag opt/diag/libexec/rdmadiag/slurm-epilog
	"$TOP/scripts/package/install.sh" --remove
	fails prints . find . ! -type d
}

check both_are_built
check the_tool_has_its_pages_and_completions
check DKMS_has_every_source_that_the_build_reads
check install_honours_the_prefix_and_uninstall_undoes_it
exit "$failed"
