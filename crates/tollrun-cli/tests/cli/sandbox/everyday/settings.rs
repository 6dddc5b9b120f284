//! The user's settings and variables arrive, and their secrets do not.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use tollrun_tests::host_has;

use super::tiers_with;
use crate::{Ran, User};

#[test]
fn npm_runs_no_install_script_and_has_its_registry_but_not_its_token() {
    for tier in tiers_with(&["npm"]) {
        let user = User::default();
        let npmrc =
            "ignore-scripts=true\nregistry=http://localhost:1/\n//localhost:1/:_authToken=S3CRET\n";
        user.0.write("home/.npmrc", npmrc);
        user.0.write("workspace/package.json", r#"{"scripts": {"postinstall": "touch ran"}}"#);
        user.in_tier(tier, "npm install -s --offline --no-audit; ls; npm config get registry; cat ~/.npmrc")
            .prints("package-lock.json\npackage.json\nhttp://localhost:1/\nignore-scripts=true\nregistry=http://localhost:1/\n")
            .has_no_notes();
        user.in_tier(tier, "echo >>~/.npmrc").fails_with(&["write home/.npmrc deny_read"]);
        user.policy("filesystem.allow_read = ['~/.npmrc']");
        user.in_tier(tier, "cat ~/.npmrc").prints(npmrc);
    }
}

#[test]
fn every_such_file_is_shown_without_its_secret() {
    let files = [
        (".yarnrc", "kept true\n_authToken S3CRET"),
        (".yarnrc.yml", "kept: true\nnpmAuthToken: S3CRET"),
        (".bunfig.toml", "[install.registry]\nurl = 'kept'\ntoken = 'S3CRET'"),
        (".config/pip/pip.conf", "[global]\nindex-url = https://u:S3CRET@kept/"),
        (".config/uv/uv.toml", "index-url = 'https://u:S3CRET@kept/'"),
        (".config/go/env", "GOPROXY=https://u:S3CRET@kept/"),
        (".condarc", "channels: ['https://u:S3CRET@kept/']"),
        (".cargo/config.toml", "[registries.kept]\ntoken = 'S3CRET'"),
        (".m2/settings.xml", "<server><id>kept</id><password>S3CRET</password></server>"),
        (".gradle/gradle.properties", "kept=1\nrepoPassword=S3CRET"),
        (".bundle/config", "BUNDLE_PATH: kept\nBUNDLE_A__B: S3CRET"),
        (".gitconfig", "[url \"https://S3CRET@kept/\"]\ninsteadOf = a"),
    ];
    for tier in tiers_with(&[]) {
        let user = User::default();
        for (name, content) in files {
            user.0.write(&format!("home/{name}"), content);
        }
        let names = files.map(|(name, _)| name).join(" ");
        let text = format!("cd; grep -L kept {names}; grep -l S3CRET {names}; true");
        user.in_tier(tier, &text).prints("").has_no_notes();
    }
}

#[test]
fn a_file_that_cannot_be_parsed_is_hidden_and_named() {
    for tier in tiers_with(&[]) {
        let user = User::default();
        user.0.write("home/.cargo/config.toml", "[registry]\ntoken = S3CRET\n");
        user.in_tier(tier, "cat ~/.cargo/config.toml")
            .fails_with(&["read home/.cargo/config.toml deny_read"])
            .notes("\"home/.cargo/config.toml\" is hidden, so its settings do not apply")
            .notes("line 2 cannot be parsed");
    }
}

#[test]
fn no_copy_is_made_of_a_file_that_is_hidden() {
    if host_has(&["full"]) {
        let user = User::default();
        user.0.write("home/.aws/credentials", "region=S3CRET");
        user.0.write("home/.npmrc", "fund=false");
        user.policy("filesystem.deny_read = ['~/.npmrc']");
        let named =
            format!("NPM_CONFIG_USERCONFIG={}", user.0.path("home/.aws/credentials").display());
        user.sandboxed_with(&["--env", &named], "cat ~/.npmrc ~/.aws/credentials")
            .fails_with(&["read home/.npmrc deny_read", "read home/.aws/credentials deny_read"]);
    }
}

#[test]
fn without_watching_only_the_full_tier_has_the_copy_and_the_other_says_so() {
    if host_has(&["full", "landlock"]) {
        let user = User::default();
        user.0.write("home/.npmrc", "ignore-scripts=true\n_auth=S3CRET");
        user.policy("sandbox.report_denials = false");
        user.in_tier("full", "cat ~/.npmrc").prints("ignore-scripts=true\n");
        user.in_tier("landlock", "cat ~/.npmrc")
            .fails_with(&[])
            .notes("the settings in \"home/.npmrc\" do not apply");
    }
}

#[test]
fn a_look_for_credentials_is_named_only_when_a_server_was_asked_and_the_command_failed() {
    if !host_has(&["full", "curl"]) {
        return;
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(2) {
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            client.write_all(b"HTTP/1.0 401 Unauthorized\r\n\r\n").unwrap();
        }
    });
    let user = User::default();
    user.0.write("home/.netrc", "default login me password S3CRET");
    user.policy(&format!("network.host_ports = [{port}]"));
    user.sandboxed(&format!("curl -s --netrc-optional localhost:{port}")).prints("").has_no_notes();
    user.sandboxed(&format!("curl -fs --netrc-optional localhost:{port}"))
        .fails_with(&[])
        .notes("got no credentials from \"home/.netrc\"");
    user.sandboxed("cat ~/.netrc").fails_with(&["read home/.netrc deny_read"]);
}

#[test]
fn certificates_search_paths_and_toolchains_arrive_and_secrets_do_not() {
    if !host_has(&["full"]) {
        return;
    }
    let (user, in_tmp) = (User::default(), tempfile::tempdir_in("/tmp").unwrap());
    std::fs::write(in_tmp.path().join("ca.pem"), "certificate\n").unwrap();
    let arriving = "REQUESTS_CA_BUNDLE PYTHONPATH LD_LIBRARY_PATH SHELL RBENV_VERSION npm_config_ignore_scripts";
    let text = format!(
        "cat $NODE_EXTRA_CA_CERTS; printenv {arriving} PIP_INDEX_URL MAVEN_OPTS; ! env | grep S3[C]RET"
    );
    let mut run = user.confined(&["--json", "-c", &text]);
    run.envs(arriving.split(' ').map(|name| (name, "a")));
    run.envs(
        ["NPM_TOKEN", "CARGO_REGISTRY_TOKEN", "npm_config__auth", "UV_PUBLISH_TOKEN"]
            .map(|it| (it, "S3CRET")),
    );
    run.env("NODE_EXTRA_CA_CERTS", in_tmp.path().join("ca.pem"));
    run.env("PIP_INDEX_URL", "https://me:S3CRET@a/")
        .env("MAVEN_OPTS", "-Xmx1g -Dhttp.proxyPassword=S3CRET");
    user.outside("mkdir ~/.m2");
    user.done(&Ran::of(&mut run))
        .prints("certificate\na\na\na\na\na\na\nhttps://a/\n-Xmx1g -Dhttp.proxyPassword=\n");
}
