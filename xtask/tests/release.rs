//! Cuts and publishes a release in a scratch clone. Only the registries, the rehearsal and `dist` are fakes.
#![cfg(test)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Its seventh upload fails, once. A task of its xtask adds a line to the file that `EDIT` names.
const CARGO: &str = r#"#!/bin/sh
case $1 in
info) grep -qx "${4%@*}" ../published ;;
publish) { [ "$(wc -l <../published)" != 6 ] || ! mkdir ../failed 2>&-; } && echo "$4" >>../published ;;
xtask) [ -z "$EDIT" ] || echo '# edited' >>"$EDIT"; mkdir -p target/dist; cd target/dist; touch tollrun-99.0.0.tgz tollrun-99.0.0.tar.gz tollrun-99.0.0-a.whl tollrun-99.0.0-musl.tar.gz ;;
*) exec "$REAL_CARGO" "$@" ;;
esac
"#;

/// This stands for twine and for npm.
const UPLOADER: &str = r#"#!/bin/sh
log=${0%/*}/uploaded
case $1 in
view) grep tgz "$log" ;;
check) ;;
whoami) [ -e "${0%/*}/logged-in" ] ;;
*) shift 3; for file; do grep -sx "${file##*/}" "$log" >/dev/null && [ "${0##*/}" = twine ] || echo "${file##*/}" >>"$log"; done ;;
esac
"#;

#[test]
#[ignore = "needs `cargo fetch`"]
fn a_release_moves_every_crate_and_resumes_its_publishing() {
    let scratch = tempfile::tempdir().unwrap();
    let (clone, cargo) = (scratch.path().join("clone"), scratch.path().join("cargo"));
    let uploaders = scratch.path().join("uploaders");
    fs::create_dir(&uploaders).unwrap();
    for (path, script) in [
        (cargo.clone(), CARGO),
        (uploaders.join("twine"), UPLOADER),
        (uploaders.join("npm"), UPLOADER),
    ] {
        fs::write(&path, script).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::create_dir(&clone).unwrap();
    let shell = |text: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &format!("exec 2>&1; PATH=$UPLOADERS:$PATH; {text}")])
            .current_dir(&clone);
        shell.env("UPLOADERS", &uploaders).env_remove("CARGO_TARGET_DIR");
        shell
            .env("XTASK", env!("CARGO_BIN_EXE_xtask"))
            .env("CARGO_MANIFEST_DIR", clone.join("xtask"));
        shell
            .env("CARGO", &cargo)
            .env("REAL_CARGO", env!("CARGO"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        String::from_utf8(
            shell
                .env("SOURCE", concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    shell(
        "cd $SOURCE; tar c --exclude node_modules .gitignore CHANGELOG.md Cargo.* crates tests xtask | tar xC $OLDPWD; cd $OLDPWD; touch ../published
         git init -q; git config user.name test; git config user.email test@example.invalid
         git add -A; git commit -qm all",
    );

    assert!(shell("touch stray; $XTASK release 99.0.0").contains("dirty"));
    assert!(shell("rm stray; $XTASK release 0.0.1").contains("is older"));
    for version in ["99.0.0-1", "99.0.0-next.1", "99.0.0-rc.1.2", "99.0.0+build"] {
        assert!(
            shell(&format!("$XTASK release {version}")).contains("cannot name a Python package")
        );
    }
    assert!(shell("$XTASK release --no-verify").contains("needs a version"));
    assert!(shell("$XTASK release --publish").contains("HEAD is not the release"));

    // The version that the workspace has can be released, once.
    let own = shell("grep -m1 '^version = ' Cargo.toml | cut -d'\"' -f2").trim().to_owned();
    let describe_a_change = "printf '\\n## Unreleased\\n' >>CHANGELOG.md; git commit -qam more";
    shell(&format!(
        "grep -q '^## Unreleased' CHANGELOG.md || {{ {describe_a_change}; }}; $XTASK release {own} --no-verify"
    ));
    assert_eq!(
        shell("git describe; grep -c '^## Unreleased' CHANGELOG.md"),
        format!("v{own}\n0\n")
    );
    assert!(shell(&format!("$XTASK release {own}")).contains("exists"));
    assert!(shell("$XTASK release 99.0.0 --no-verify").contains("say there what is new"));

    shell(describe_a_change);
    for file in ["stray", "CHANGELOG.md", "Cargo.toml"] {
        let disturbed = shell(&format!("EDIT={file} $XTASK release 99.0.0"));
        assert!(disturbed.contains("changed during the rehearsal"), "{disturbed}");
        // The edit is all that is left.
        let left = shell("git add -A; git diff HEAD --numstat; git tag --list v99.0.0");
        assert_eq!(left, format!("1\t0\t{file}\n"));
        shell("git reset -q --hard");
    }
    shell("$XTASK release 99.0.0");
    assert_eq!(shell("git status -s; git describe; cat ../published"), "v99.0.0\n");
    let crates = fs::read_dir(clone.join("crates")).unwrap().count();
    assert_eq!(shell("grep -c '\"99.0.0\"' Cargo.lock"), format!("{crates}\n"));

    assert!(shell("$XTASK release --publish").contains("log in with npm"));
    assert_eq!(shell("touch $UPLOADERS/logged-in; cat ../published"), "");
    assert!(shell("$XTASK release --publish").contains("goes on from here"));
    let published = shell("$XTASK release --publish; cat ../published");
    assert!(
        published.lines().count() == crates && published.ends_with("tollrun-cli\n"),
        "{published}"
    );
    assert_eq!(
        shell("$XTASK release --publish; cat $UPLOADERS/uploaded"),
        "tollrun-99.0.0-a.whl\ntollrun-99.0.0.tar.gz\ntollrun-99.0.0.tgz\n"
    );
}
