version() { micromamba --version; }

publish() {
    local package=greeting-1.0-0.tar.bz2 about='"name": "greeting", "version": "1.0", "build": "0",
        "build_number": 0, "depends": [], "noarch": "generic", "subdir": "noarch"'
    mkdir -p noarch "linux-$(uname -m | sed s/x86_//)" info bin
    printf '#!/bin/sh\necho hello\n' >bin/greeting
    chmod +x bin/greeting
    echo "{$about}" >info/index.json
    echo '{"paths_version": 1, "paths": [{"_path": "bin/greeting", "path_type": "hardlink", "size_in_bytes": 21}]}' \
        >info/paths.json
    python3 -m tarfile -c noarch/$package info bin
    echo '{"packages": {"'$package'": {'"$about"', "size": '"$(stat -c %s noarch/$package)"',
        "sha256": "'"$(sha256sum <noarch/$package | cut -c-64)"'"}}}' >noarch/repodata.json
    echo '{"packages": {}}' >"$(echo linux-*)/repodata.json"
}

prepare() {
    echo "channels: ['${INDEX/\/\////me:secret-token@}']" >~/.condarc
    echo 'dependencies: [greeting]' >environment.yml
}

first() { micromamba create -qy -p ./env -f environment.yml >&2; micromamba run -p ./env greeting; }

again() {
    rm -r env
    micromamba create -qy --offline -p ./env -f environment.yml >&2
    micromamba run -p ./env greeting
}
