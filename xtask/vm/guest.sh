#!/usr/bin/env bash
# Sets a guest up, and runs the tests. The guest stops when this ends.
set -e
export PATH=/usr/bin:/bin:/usr/sbin:/sbin
# Many hosts mount it so, and a sandbox's own has to match.
mount -t proc -o noatime proc /proc
mount -t sysfs sysfs /sys
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr
chmod 1777 /tmp /var/tmp
# On a host, udev does this.
chmod 666 /dev/fuse

if [ "$TIER" = full ]; then
    # This is how systemd delegates a cgroup to a user.
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir -p /sys/fs/cgroup/user/host
    echo +memory +pids | tee /sys/fs/cgroup/{,user/}cgroup.subtree_control >/dev/null
    chown -R 65534 /sys/fs/cgroup/user
    echo 0 >/sys/fs/cgroup/user/host/cgroup.procs
    export LIMITS='held by a cgroup'
else
    echo 0 >/proc/sys/user/max_user_namespaces
fi
bash /mnt/tests.sh 2>&1 </dev/null | cat
sleep 1
