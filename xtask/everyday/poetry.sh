. "$JOBS/python.sh"

version() { poetry --version | grep -o '[0-9][0-9.]*'; }

prepare() {
    write_project
    printf '[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "own"\nurl = "%s"\n' \
        "$INDEX/simple" >>pyproject.toml
    mkdir -p ~/.config/pypoetry
    printf '[http-basic.own]\nusername = "me"\npassword = "secret-token"\n' >~/.config/pypoetry/auth.toml
}

first() { poetry install >&2; poetry run python -m unittest -q; }

# Poetry asks its index before it installs even what it has cached. Its environment is in the cache too.
again() { poetry install >&2; poetry run greeting; }
