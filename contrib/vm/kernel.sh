# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Makes the guest's kernel and initial file system from a Debian package, which
# is unpacked and never installed.

# shellcheck source=contrib/lib/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib/setup.sh"

# Debian 12's default kernel, 6.1, has an older Soft-RoCE than this one.
kernel_packages=(linux-image-6.12-amd64 linux-image-amd64)
kernel_modules=(virtio_pci virtio_console 9pnet_virtio 9p overlay crc32_generic
    rdma_rxe ib_uverbs rdma_ucm dummy veth sch_netem sch_ingress cls_u32 act_gact)

guest_tools=(qemu-system-x86_64:qemu-system-x86 busybox:busybox-static
    cpio:cpio depmod:kmod xz:xz-utils ip:iproute2 rdma:iproute2 tc:iproute2)

# The name changes with what goes into the image.
kernel=$deps/guest-$(cat "$root"/contrib/vm/{init,kernel.sh} | cksum | cut -d ' ' -f 1)

# Downloads into the current directory what a kernel metapackage points to.
download_kernel() {
    local meta package
    for meta in "${kernel_packages[@]}"; do
        package=$(apt-cache depends "$meta" 2>/dev/null |
            awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2 }')
        if [[ -n $package ]]; then
            say "fetching $package into $kernel"
            apt_get download "$package"
            return
        fi
    done
    return 1
}

# Prints the files of the modules, each after those it needs.
module_files() {
    local version
    version=$(ls package/lib/modules)
    depmod --basedir package "$version"
    modprobe --dirname package --set-version "$version" --config /dev/null \
        --show-depends --all "${kernel_modules[@]}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

make_initrd() {
    local files file busybox index=100
    busybox=$(type -P busybox)
    install -D "$busybox" tree/bin/busybox
    for file in $(ldd "$busybox" 2>/dev/null | grep -o '/[^ ]*'); do
        install -D "$file" "tree$file"
    done
    install "$root/contrib/vm/init" tree/init
    mkdir tree/modules
    files=$(module_files)
    for file in $files; do
        index=$((index + 1))
        xz --decompress --stdout --force "$file" >"tree/modules/$index.ko"
    done
    (cd tree && find . | cpio --quiet --create --format=newc) >initrd
}

make_guest() {
    [[ ! -e $kernel/.complete ]] || return 0
    have apt-get || die "the guest's kernel is a Debian package: this needs apt-get"
    PATH=$PATH:/usr/sbin:/sbin
    rm -rf "$kernel"
    mkdir -p "$kernel"
    cd "$kernel" || return

    download_kernel || { apt_get update && download_kernel; } ||
        die "could not download a kernel; try: sudo apt-get update"
    dpkg-deb --extract linux-image-*.deb package
    [[ -d package/lib/modules ]] || ln -s usr/lib package/lib
    mv package/boot/vmlinuz-* vmlinuz
    make_initrd
    rm -rf linux-image-*.deb package tree
    touch .complete
}

need_guest() {
    [[ $(uname -m) == x86_64 ]] ||
        die "the guest runs the host's programs, and is built for x86-64 only"
    need_packages "${guest_tools[@]}"
    [[ -e $kernel/.complete ]] || locked "$deps/.lock" make_guest
}
