#!/usr/bin/env bash
# Runs the sandbox's tests as root and as an ordinary user, on a host whose strongest tier is $TIER.
# With the argument `everything`, it also runs those that an emulator is too slow for.
set -uo pipefail
export PATH=/usr/bin:/bin:/usr/sbin:/sbin
failed=0

filters=(sandbox::{caches,denials,ending,landlock,masks,network,reach,secrets,tiers,timeouts}:: everyday::host::
    named_hosts::direct::{a_reply,without} changes::{identity,mistakes::{removing,a_hard,hard_links}})
[ "${1-}" != everything ] || filters=(sandbox::)

as() {
    local user=$1
    shift
    setpriv --reuid "$user" --regid "$user" --clear-groups env -i PATH="$PATH" HOME="/tmp/home-$user" \
        CARGO=/mnt/cargo CARGO_BIN_EXE_tollrun=/mnt/tollrun "$@"
}

for user in 0 65534; do
    as "$user" mkdir "/tmp/home-$user"
    doctor=$(as "$user" /mnt/tollrun doctor)
    echo "$doctor" | grep -v '^$\|policy\|state  ' | sed "s/^/SUMMARY uid $user: /"
    [[ $doctor == *"in the $TIER tier"* && $doctor == *"${LIMITS-held by sampling}"* ]] || failed=1

    for tests in tollrun_sandbox cli; do
        [ $tests = cli ] && chosen=("${filters[@]}") || chosen=(linux::tests::)
        as "$user" "/mnt/$tests" "${chosen[@]}" 2>&1 | tee /tmp/log || failed=1
        grep '^test result' /tmp/log | sed "s/^/SUMMARY uid $user, $tests: /"
        grep -q '^test result: ok. [1-9]' /tmp/log || failed=1
        ! grep -q "this host lacks \(landlock\|python3\|$TIER\)" /tmp/log || failed=1
        # A test passes over a tier or a tool that the host lacks, and says so.
        grep -o 'this host lacks [a-z0-9-]*' /tmp/log | sort | uniq -c | sed "s/^ */SUMMARY uid $user, $tests: skipped /"
    done
    [ "${1-}" != everything ] || ! grep -q 'SKIPPED.*a_web_project' /tmp/log || failed=1
done
[ $failed = 1 ] || echo 'ALL PASSED'
