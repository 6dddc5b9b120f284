version() { git --version | cut -d' ' -f3; }

# These are served by git's plain protocol, which needs only files.
publish() {
    local git=(git -c user.name=Publisher -c user.email=publisher@example.invalid -c protocol.file.allow=always)
    git init -qb main library
    echo hello >library/greeting
    git -C library add -A
    "${git[@]}" -C library commit -qm library
    git clone -q --bare library library.git
    git init -qb main app
    "${git[@]}" -C app submodule -q add "$PWD/library.git" library
    git -C app config -f .gitmodules submodule.library.url ../library.git
    "${git[@]}" -C app commit -qam first
    git clone -q --bare app app.git
    git -C library.git update-server-info
    git -C app.git update-server-info
}

prepare() {
    printf '[pull]\nrebase = true\n[http]\nextraHeader = Authorization: Bearer secret-token\n' >~/.gitconfig
    git clone -q "$INDEX/app.git" .
    git init -q --bare .git/fork.git
}

first() {
    git config user.name Me
    git config user.email me@example.invalid
    git pull -q
    git submodule -q update --init
    git remote add fork "$PWD/.git/fork.git"
    git switch -qc draft
    cp library/greeting built
    git add built
    git commit -qm second
    git push -qu fork draft
    git branch -m feature
    git status -sb
    git log --format='%an: %s'
}

again() {
    rm -r library/greeting
    git submodule -q update --force
    git worktree add -qb other other
    git -C other merge -q feature
    git worktree remove other
    git remote rename fork mine
    git branch -qD other
    git config --get-regexp '^branch'
    cat library/greeting
}
