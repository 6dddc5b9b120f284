. "$JOBS/python.sh"

version() { /usr/bin/python3 -c 'import ensurepip; print(ensurepip.version())'; }

prepare() {
    write_project
    mkdir -p ~/.config/pip
    printf '[global]\nindex-url = %s\ntrusted-host = %s\ndisable-pip-version-check = true\n' \
        "${INDEX/\/\////me:secret-token@}/simple" "$NAME" >~/.config/pip/pip.conf
}

# pip keeps nothing that came by plain HTTP, so the cache is a directory of wheels.
first() {
    /usr/bin/python3 -m venv .venv
    .venv/bin/pip wheel -q -w "${XDG_CACHE_HOME:-$HOME/.cache}/wheels" greeting
    .venv/bin/pip install -q greeting
    .venv/bin/python -m unittest -q
}

again() {
    .venv/bin/pip uninstall -qy greeting
    .venv/bin/pip install -q --no-index -f "${XDG_CACHE_HOME:-$HOME/.cache}/wheels" greeting
    .venv/bin/greeting
}
