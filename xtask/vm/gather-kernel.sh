#!/usr/bin/env bash
# Usage: gather-kernel.sh UNPACKED INTO RELEASE MODULE...
set -euo pipefail
unpacked=$1 into=$2 release=$3
shift 3
PATH=$PATH:/sbin

mkdir -p "$into"/initrd/{bin,modules}
cp "$unpacked/boot/vmlinuz-$release" "$into/vmlinuz"
cp "$unpacked/bin/busybox" "$into/initrd/bin"
[ -d "$unpacked/lib/modules" ] || { mkdir -p "$unpacked/lib" && ln -s ../usr/lib/modules "$unpacked/lib"; }
depmod --basedir "$unpacked" "$release"

number=10
modprobe --dirname "$unpacked" --set-version "$release" --show-depends --all "$@" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
        number=$((number + 1))
        xz --decompress --force --stdout "$module" >"$into/initrd/modules/$number.ko"
    done
