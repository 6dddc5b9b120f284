#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process. The first disk has the userland, and the second has the tests.
set -e
/bin/busybox --install -s /bin
mkdir -p /dev /new
mount -t devtmpfs none /dev
# A module for a feature that the processor lacks refuses to load.
for module in /modules/*; do insmod "$module" 2>/dev/null || true; done
mount -t ext4 -o nobarrier /dev/vda /new
mount -t ext4 -o ro /dev/vdb /new/mnt
mount --move /dev /new/dev
ip link set lo up
exec switch_root /new /bin/bash /mnt/guest.sh
