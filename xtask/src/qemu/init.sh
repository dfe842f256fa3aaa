#!/busybox sh
# shellcheck shell=dash
# Process 1 of the guest. /usr is the host's, read-only; /tests holds what to run.
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sysfs /sys
/busybox mount -t cgroup2 cgroup2 /sys/fs/cgroup
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mkdir /dev/pts /dev/shm
/busybox mount -t devpts devpts /dev/pts
/busybox mount -t tmpfs tmpfs /dev/shm
/busybox ln -s /proc/self/fd /dev/fd
/busybox ln -s fd/0 /dev/stdin
/busybox ln -s fd/1 /dev/stdout
/busybox ln -s fd/2 /dev/stderr
/busybox ln -s busybox /modprobe
echo /modprobe >/proc/sys/kernel/modprobe
/modprobe -a virtio_pci virtiofs tun
# As udev would.
/busybox chmod 666 /dev/net/tun
/busybox mount -t virtiofs -o ro usr /usr
# Not a link, since some pods mount /lib without /usr.
/busybox mkdir /lib/x86_64-linux-gnu
/busybox mount --bind /usr/lib/x86_64-linux-gnu /lib/x86_64-linux-gnu
for entry in /usr/lib/*; do
  [ -e "/lib/${entry##*/}" ] || /busybox ln -s "$entry" /lib/
done
/busybox ip link set lo up

export PATH=/tools:/usr/sbin:/usr/bin HOME=/root CORACLE=/tools/coracle CORACLE_TEST_PATIENCE=300 RUST_TEST_NOCAPTURE=1
# Collecting garbage is nearly half of what an emulated kubectl does.
export GOGC=off GOMEMLIMIT=200MiB
echo "Linux $(uname -r), cgroup v2"
outcome=passed
# shellcheck source=/dev/null
. /run-tests </dev/null
echo $outcome >/dev/ttyS1
/busybox reboot -f
