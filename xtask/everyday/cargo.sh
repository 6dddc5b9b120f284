version() { cargo --version | cut -d' ' -f2; }

publish() {
    mkdir -p greeting-1.0.0/src gr/ee
    printf '[package]\nname = "greeting"\nversion = "1.0.0"\nedition = "2021"\n' >greeting-1.0.0/Cargo.toml
    echo 'pub const TEXT: &str = "hello";' >greeting-1.0.0/src/lib.rs
    tar czf greeting.crate greeting-1.0.0
    echo '{"dl": "'"$INDEX"'/{crate}.crate"}' >config.json
    printf '{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%s"}\n' \
        "$(sha256sum <greeting.crate | cut -c-64)" >gr/ee/greeting
}

prepare() {
    mkdir -p ~/.cargo src
    printf '[registries.own]\nindex = "sparse+%s/"\ntoken = "secret-token"\n' "$INDEX" >~/.cargo/config.toml
    printf '[registry]\ntoken = "secret-token"\n' >~/.cargo/credentials.toml
    printf '[package]\nname = "app"\nedition = "2021"\n[dependencies]\n%s\n' \
        'greeting = { version = "1", registry = "own" }' >Cargo.toml
    echo 'fn main() { println!("{}", greeting::TEXT); } #[test] fn runs() { main() }' >src/main.rs
}

first() { cargo test -q >&2; cargo run -q; }

again() { rm -r target; cargo test -q --offline >&2; cargo run -q --offline; }
