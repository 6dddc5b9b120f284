. "$JOBS/python.sh"

version() { uv --version | cut -d' ' -f2; }

prepare() {
    write_project
    mkdir -p ~/.config/uv
    printf 'python-downloads = "never"\n[[index]]\nurl = "%s"\ndefault = true\n' \
        "${INDEX/\/\////me:secret-token@}/simple" >~/.config/uv/uv.toml
}

first() { uv sync; uv run python -m unittest -q; uvx greeting; }

again() { rm -r .venv; uv sync --offline; uv run --offline python -m unittest -q; uvx --offline greeting; }
