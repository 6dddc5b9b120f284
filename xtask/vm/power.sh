#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the guest whose power is cut. Its memory is saved while it waits for its order.
/bin/busybox --install -s /bin
mkdir -p /dev /proc /tmp /disk /work
mount -t devtmpfs none /dev
mount -t proc proc /proc
for module in /modules/*; do insmod "$module" 2>/dev/null; done
stty -echo
export HOME=/tmp TOLLRUN_STATE_DIR=/disk/state TOLLRUN_KEEP_OUTPUT=none
cd /work || exit
whole=$(seq 5000 | md5sum)
# Input that comes while the memory is being restored is lost, so the host waits for this line. Its order
# follows an empty one.
until read -r -t 0.05 _; do echo READY; done
read -r round wrapper action earlier

# Each round starts from the same memory, and is to have a later time and another boot id.
date -s "@$(($(date +%s) + 3600 * round))" >/dev/null
printf '%036d\n' "$round" >/tmp/boot_id
mount -o bind /tmp/boot_id /proc/sys/kernel/random/boot_id
mount -t ext4 /dev/vda /disk || echo "FAULT the disk cannot be mounted"
echo MOUNTED

run() {
    label=$1
    shift
    answer=$("$wrapper" /tollrun run --sandbox none --json --tail 0 "$@" -c "echo RAN $label >/dev/console; seq 5000")
}

run_named() {
    run "$1" --id "$1"
    echo "ANSWER $answer"
}

exited_among() {
    grep "$@" /tmp/records | sed -n 's/.*"id":"\([^"]*\)".*"exited".*/\1/p'
}

check_the_output() {
    [ "$(/tollrun output "$1" | md5sum)" = "$whole" ] || echo "FAULT $1 has lost its output"
}

for id in $earlier; do
    run_named "$id"
    case $answer in *'"exited"'*) check_the_output "$id" ;; esac
done

if [ "$action" = list ]; then
    /tollrun list --json --limit 100000 | tee /tmp/records | sed 's/^/LISTED /'
    for id in $(exited_among -v unnamed-); do check_the_output "$id"; done
    # These may have lost their output, but reading it must then fail.
    for id in $(exited_among unnamed-); do
        if /tollrun output "$id" >/tmp/output 2>&1; then check_the_output "$id"; fi
    done
    /tollrun doctor | grep -q '^ok  state' || echo "FAULT the state is not sound"
fi
echo GO
[ "$action" = run ] || sleep 1000
for number in $(seq 1000); do
    echo "BEGIN $round-$number"
    run_named "$round-$number"
    run "unnamed-$round-$number"
    echo "UNNAMED $answer"
done
