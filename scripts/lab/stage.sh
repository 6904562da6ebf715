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
# What the selftests start, and load, again and again.
FREQUENT_PROGRAMS=(bash ip modprobe python3 rdma rmmod sh tc)
FREQUENT_MODULES=(dummy ib_umad ib_uverbs nvme_rdma nvmet_rdma rdma_rxe rdma_ucm veth)

# with_dependencies MODULE...: the files of these modules of the stock kernel, in order.
with_dependencies() {
	[ "$LAB_KERNEL" = stock ] || return 0
	modprobe -d "$KERNEL/image" -S "$RELEASE" --show-depends -a "$@" |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

make_initrd() {
	local tree=$LAB/initrd.d count=10 module

	rm -rf "$tree"
	mkdir -p "$tree/bin" "$tree/modules"
	cp /usr/bin/busybox "$tree/bin/"
	cp "$TOP/scripts/lab/initramfs-init.sh" "$tree/init"
	with_dependencies virtio_pci 9pnet_virtio 9p overlay | while read -r module; do
		count=$((count + 1))
		xz -dc "$module" >"$tree/modules/$count.ko"
	done
	(cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$LAB/initrd"
}

# An emulated CPU is slow to decompress them.
unpack_modules() {
	local module

	rm -rf "$MODULES/updates/stock"
	mkdir "$MODULES/updates/stock"
	with_dependencies "${FREQUENT_MODULES[@]}" | while read -r module; do
		xz -dc "$module" >"$MODULES/updates/stock/$(basename "$module" .xz)"
	done
}

# The files and links that starting a frequent program opens, for lab-init.sh.
frequent_files() {
	local paths programs providers=(/usr/lib/*/libibverbs/lib{mlx5,rxe,siw}-*.so)

	mapfile -t programs < <(type -P "${FREQUENT_PROGRAMS[@]}")
	mapfile -t paths < <(ldd "${programs[@]}" "${providers[@]}" "$STAGE"/usr/local/bin/* |
		grep -oP '\s\K/\S+')
	paths+=("${programs[@]}" "${providers[@]}" /bin /lib /lib64 /sbin /etc/ld.so.cache)
	printf '%s\n' "${paths[@]}"
	realpath "${paths[@]}"
	find /usr/lib/locale/C.utf8 /etc/modprobe.d /usr/lib/modprobe.d -type f
	find "$STAGE/usr/local/bin" "$MODULES"/modules.{builtin.bin,dep.bin,softdep,weakdep} -type f |
		cut -c$((${#STAGE} + 1))-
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
step "$LAB/unpack.done" "$RELEASE ${FREQUENT_MODULES[*]}" "Unpacking the lab's modules" unpack_modules
step "$LAB/depmod.done" \
	"$RELEASE $(find "$MODULES/updates" -name '*.ko' -print -exec modinfo -F depends {} \; | sort | cksum)" \
	"Indexing the lab's modules" index_modules
frequent_files | sort -u >"$STAGE/usr/local/frequent-files"
