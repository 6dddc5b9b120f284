//! The settings of sandbox-runtime and of Claude Code, each beside the policy that it amounts to.
#![cfg(test)]

use std::fs;

use serde_json::{Value, json};
use tollrun_policy::{PathRule, Policy};

#[track_caller]
fn check(settings: &Value, toml: &str) -> Vec<String> {
    let saved = format!("\u{feff}{settings:#}").replace('\n', "\r\n");
    let policy = Policy::from_json(&saved).unwrap();
    assert_eq!(policy.to_toml(), Policy::from_toml(toml).unwrap().to_toml());
    policy.notes().map(str::to_owned).collect()
}

#[test]
fn the_search_depth_counts_the_file_as_a_level() {
    check(&json!({"network": {"allowedDomains": []}}), "filesystem.protect_depth = 2");
    check(&json!({"mandatoryDenySearchDepth": 1}), "");
    check(&json!({"mandatoryDenySearchDepth": 10}), "filesystem.protect_depth = 9");
    let both = json!({"mandatoryDenySearchDepth": 5, "filesystem": {"protectDepth": 1}});
    check(&both, "filesystem.protect_depth = 4");
}

#[test]
fn a_writable_path_shows_through_a_hidden_directory_and_a_writable_glob_is_skipped() {
    let writable = [".", "src/**", "keys/out", "~/*/cache", "/"];
    let notes = check(
        &json!({"filesystem": {"denyRead": ["~", "./keys"], "allowWrite": writable}}),
        "[filesystem]
        allow_write = ['.', 'src', 'keys/out', '/']
        deny_read = ['~', './keys']
        allow_read = ['.', 'keys/out']
        protect_depth = 2",
    );
    assert!(notes.len() == 1 && notes[0].contains("~/*/cache"), "{notes:?}");
}

#[test]
fn tollruns_own_keys_keep_their_meaning_in_json() {
    let own = json!({"filesystem": {"deny_read": ["~"], "allow_write": ["*"]}, "sandbox": {"tier": "full"}});
    check(&own, "filesystem = { deny_read = ['~'], allow_write = ['*'] }\nsandbox.tier = 'full'");
}

#[test]
fn a_whole_claude_code_file_loads() {
    let settings = json!({
        "model": "any", "env": {"A": "1"}, "hooks": {"Stop": []},
        "permissions": {
            "allow": ["Bash(ls *)", "WebFetch(domain:a.example)", "WebFetch(domain:*)", "Edit(//srv/**)"],
            "ask": ["Bash(git push:*)"],
            "deny": [
                "Read(.env)", "Read(./keys/**)", "Read(//etc/x)", "Read(~/x)", "Edit(/lib/**)",
                "WebFetch(domain:b.example)", "Bash(rm -rf *)", "Bash(curl * | sh)",
            ],
        },
        "sandbox": {
            "enabled": true, "excludedCommands": ["docker"],
            "filesystem": {"allowWrite": ["//opt/a", "/opt/b"], "denyWrite": ["./x", "~/y/"]},
            "network": {"allowedDomains": ["*.example"], "deniedDomains": ["c.example"], "allowLocalBinding": true},
        },
    });
    let notes = check(
        &settings,
        "commands = { ask = ['git push', 'curl'], deny = ['rm -rf'] }
        [filesystem]
        allow_write = ['.', '/srv', '/opt/a', '/opt/b']
        allow_read = ['.', '/srv', '/opt/a', '/opt/b']
        deny_read = ['.env', '**/.env', './keys', '/etc/x', '~/x']
        deny_write = ['./lib', './x', '~/y']
        protect_depth = 2
        [network]
        allowed_domains = ['a.example', '*.example']
        denied_domains = ['b.example', 'c.example']",
    );
    for said in ["hooks", "2 of 4 rules", "every `curl`", "sandbox.excludedCommands"] {
        assert!(notes.iter().any(|note| note.contains(said)), "{notes:?}");
    }
}

#[test]
fn a_bash_pattern_with_no_first_word_holds_every_command() {
    for (rule, default) in [("Bash", "deny"), ("Bash(*)", "deny"), ("Bash(*secret*)", "ask")] {
        let toml = format!(
            "commands.default = '{default}'\nfilesystem = {{ allow_write = ['.'], protect_depth = 2 }}"
        );
        check(&json!({"permissions": {"deny": [rule]}}), &toml);
    }
}

#[test]
fn a_projects_paths_start_at_the_project_and_its_denials_hold_in_the_workspace_too() {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap();
    let file = top.join("[old]/.claude/settings.json");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let settings = json!({
        "permissions": {"deny": ["Read(/*.pem)"]},
        "sandbox": {"filesystem": {"allowRead": ["docs"]}},
    });
    fs::write(&file, settings.to_string()).unwrap();
    let policy = Policy::load(&file).unwrap();
    let paths = |rule| policy.paths(rule).collect::<Vec<_>>();
    assert_eq!(paths(PathRule::DenyRead), [top.join("[[]old]/*.pem"), "./*.pem".into()]);
    assert_eq!(paths(PathRule::AllowRead), [top.join("[old]/docs"), ".".into()]);
}

#[test]
fn what_may_be_a_restriction_is_never_passed_over() {
    for (settings, named) in [
        (json!({"sandbox": {"enabled": true, "denyAll": true}}), "sandbox.denyAll"),
        (json!({"sandbox": {"filesystem": {"denyReads": []}}}), "denyReads"),
        (json!({"sandbox": {"filesystem": {"denyRead": "x"}}}), "a list"),
        (json!({"sandbox": {"network": {"httpProxyPort": 1}}}), "httpProxyPort"),
        (json!({"sandbox": {"network": {"deniedDomains": ["a/b"]}}}), "deniedDomains"),
        (json!({"permissions": {"blockReadsOutsideWorkingDirectories": true}}), "blockReads"),
        (json!({"permissions": {"deny": ["Read(.env"]}}), "close it"),
        (json!({"permissions": {}, "filesystem": {"denyRead": ["x"]}}), "filesystem"),
        (json!({"permissions": {}, "Sandbx": {}}), "Sandbx"),
        (json!({"permissions": {"\u{1b}": 1}}), "\\u{1b}"),
    ] {
        let error = Policy::from_json(&settings.to_string()).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn a_last_star_denies_however_it_is_spaced() {
    let deny = ["Bash(curl\u{a0}*)", "Bash(sudo*)", "Bash(git push --force*)"];
    check(
        &json!({"permissions": {"deny": deny}}),
        "commands = { deny = ['curl', 'sudo', 'git push --force'], ask = ['git push'] }
        filesystem = { allow_write = ['.'], protect_depth = 2 }",
    );
}
