#!/bin/sh
# Uses the static binary in each tier, as root and as an ordinary user.
# Where the C library has modules, the user and the server's name are known to those alone.
# shellcheck disable=SC2016 # The commands' own shell expands their variables.
exec 2>&1
set -eux
export PATH=/usr/bin:/bin

account='alice:x:4321:4321::/home/alice:/bin/sh'
echo 'root:x:0:0::/home/root:/bin/sh' >/etc/passwd
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo '127.0.0.1 localhost' >/etc/hosts
if [ -e /usr/bin/getent ]; then
    mkdir -p /var/lib/extrausers
    echo "$account" >/var/lib/extrausers/passwd
    printf 'passwd: files extrausers\nhosts: files myhostname\n' >/etc/nsswitch.conf
    # With no network, this module gives the machine's own name the address 127.0.0.2.
    server=$(uname -n)
    as() { id=$1 && shift && setpriv --reuid "$id" --regid "$id" --clear-groups "$@"; }
else
    echo "$account" >>/etc/passwd
    server=index.test
    echo "127.0.0.2 $server" >>/etc/hosts
    as() { id=$1 && shift && nsenter -S "$id" -G "$id" "$@"; }
fi

chmod 1777 /tmp
mkdir /served
echo hello >/served/greeting
busybox httpd -p 127.0.0.2:8080 -h /served

for home in 0:/home/root 4321:/home/alice; do
    user=${home%:*} home=${home#*:}
    mkdir -p "$home/app" "$home/.ssh" "$home/.config/tollrun"
    echo key >"$home/.ssh/id_rsa"
    # tollrun has no HOME, so it finds this policy only if it finds the user.
    echo "network.allowed_domains = ['$server:8080', '127.0.0.2:8080']" >"$home/.config/tollrun/policy.toml"
    chown -R "$user:$user" "$home"
    cd "$home/app"
    run() {
        as "$user" env -i PATH="$PATH" /mnt/tollrun run --sandbox "$tier" -c "$1"
    }
    for tier in full landlock; do
        [ "$(run 'echo kept >file; cat file')" = kept ]
        run "cat $home/.ssh/id_rsa; true" 2>&1 | grep "denied: read $home/.ssh"
        run "touch $home/stray; true" 2>&1 | grep "denied: write $home/stray"
        [ "$(run "wget -qO- http://$server:8080/greeting")" = hello ]
        run 'wget -qO- http://other.test:8080/greeting; true' 2>&1 | grep 'denied: connect other.test'
        echo "SUMMARY uid $user: passed in $tier"
    done
done

# In the landlock tier the proxy is on the host's loopback. With a credential, it serves only its own user.
echo a-made-up-token >"$home/token"
echo "credentials.TOKEN = { hosts = ['$server:8080'], file = '~/token' }" >>"$home/.config/tollrun/policy.toml"
mkfifo -m 666 proxy tried
tier=landlock
run "wget -qO- http://$server:8080/greeting; "'echo $http_proxy >proxy; cat tried' >/tmp/log 2>&1 &
proxy=$(timeout 60 cat proxy)
if http_proxy=$proxy wget -qO- "http://$server:8080/greeting"; then exit 1; fi
echo >tried
wait $!
grep hello /tmp/log
grep "turned away a client that was another user's" /tmp/log
echo 'ALL PASSED'
