#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Lay out what the lab boots from: an initramfs, and a layer over the Debian root
# with our modules and programs. Runs in the Debian root.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

if [ "$LAB_KERNEL" = stock ]; then
	RELEASE=$(cat "$KERNEL/release")
	# The folder with the kernel's lists of modules.
	LISTS=$KERNEL/image/lib/modules/$RELEASE
else
	RELEASE=$(cat "$OBJTREE/include/config/kernel.release")
	LISTS=$OBJTREE
fi
STAGE=$LAB/stage
MODULES=$STAGE/usr/lib/modules/$RELEASE

# The modules that the kernel needs to mount its root, in order.
boot_modules() {
	[ "$LAB_KERNEL" = stock ] || return 0
	modprobe -d "$KERNEL/image" -S "$RELEASE" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

make_initrd() {
	local tree=$LAB/initrd.d count=10 module

	rm -rf "$tree"
	mkdir -p "$tree/bin" "$tree/modules"
	cp /usr/bin/busybox "$tree/bin/"
	cp "$TOP/scripts/lab/initramfs-init.sh" "$tree/init"
	boot_modules | while read -r module; do
		count=$((count + 1))
		xz -dc "$module" >"$tree/modules/$count.ko"
	done
	(cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$LAB/initrd"
}

index_modules() {
	[ "$LAB_KERNEL" != stock ] || ln -sfn "$LISTS/kernel" "$MODULES/kernel"
	cp "$LISTS"/modules.{order,builtin,builtin.modinfo} "$MODULES/"
	depmod -b "$STAGE" -m /usr/lib/modules "$RELEASE"
}

mkdir -p "$MODULES/updates" "$STAGE"/usr/local/{bin,sbin}
install -C "$TOP/scripts/lab/lab-init.sh" "$STAGE/usr/local/sbin/lab-init"
install -C "$TOP/tests/fixtures/lab-net.sh" "$STAGE/usr/local/sbin/lab-net"
if [ "$LAB_KERNEL" != stock ] && [ ! "$LAB/kernel" -nt "$OBJTREE/vmlinux" ]; then
	# A copy, since another checkout may be grafted in next.
	cp "$OBJTREE/vmlinux" "$LAB/kernel.new"
	mv "$LAB/kernel.new" "$LAB/kernel"
fi
for file in "$@"; do
	case $file in
	*.ko) [ "$MODULES/updates/${file##*/}" -nt "$file" ] ||
		strip --strip-debug -o "$MODULES/updates/${file##*/}" "$file" ;;
	*) install -C "$file" "$STAGE/usr/local/bin/" ;;
	esac
done

step "$LAB/initrd.done" "$RELEASE $(cksum <"$TOP/scripts/lab/initramfs-init.sh")" \
	"Building the initramfs" make_initrd
step "$LAB/depmod.done" \
	"$RELEASE $(find "$MODULES/updates" -name '*.ko' -print -exec modinfo -F depends {} \; | sort | cksum)" \
	"Indexing the lab's modules" index_modules
