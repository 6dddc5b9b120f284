//! The policy file, in both formats.
#![cfg(test)]

use std::time::Duration;

use tollrun_policy::{PathRule, Policy, Tier};

const CLEAN: &str = "[env]\ninherit = [\"CI\", \"NPM_*\"]\n[limits]\ntimeout = \"90s\"\n\
        max_timeout = \"1h\"\noutput = \"1MiB\"\n[sandbox]\ntier = \"none\"\n";

#[test]
fn files_as_people_save_them_read_as_the_clean_one() {
    let expected = Policy::default()
        .with_inherited("CI")
        .with_inherited("NPM_*")
        .with_timeout(Duration::from_secs(90))
        .with_max_timeout(Duration::from_hours(1))
        .with_output_limit(1 << 20)
        .with_tier(Tier::None);
    for text in [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n\r\n"),
        CLEAN.replace("1MiB", "1 mib").replace("1h", "60 MIN").replace("none", "None"),
        CLEAN.replace("\"90s\"", "90").replace("\"1MiB\"", "1048576"),
    ] {
        assert_eq!(Policy::from_toml(&text).as_ref(), Ok(&expected), "{text}");
    }
    assert_eq!(Policy::from_toml(""), Ok(Policy::default()));
}

#[test]
fn a_mistake_names_its_line_and_what_would_be_right() {
    for (from, to, line, remedy) in [
        ("output", "outputs", 6, "`output`"),
        ("[sandbox]", "[sandbx]", 7, "`sandbox`"),
        ("90s", "soon", 4, "500ms"),
        ("1MiB", "-1", 6, "2GiB"),
        ("none", "off", 8, "landlock"),
        ("CI", "CI=1", 2, "NAME"),
    ] {
        let error = Policy::from_toml(&CLEAN.replace(from, to)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line {line}, column ")), "{error}");
        assert!(error.contains(remedy), "{error}");
    }
}

#[test]
fn a_file_that_is_huge_deep_or_not_text_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("policy.toml");
    for (content, complaint) in [
        (vec![b'\n'; (1 << 20) + 1], "larger than 1 MiB"),
        (b"\xff\xfe[\0".to_vec(), "save it as UTF-8"),
        (format!("a = {}", "[".repeat(100_000)).into_bytes(), "line 1"),
    ] {
        std::fs::write(&path, content).unwrap();
        let error = Policy::load(&path).unwrap_err().to_string();
        assert!(error.contains("policy.toml") && error.contains(complaint), "{error}");
    }
}

const EVERYTHING: &str = r#"
    commands = { default = "ask", allow = ["git  status"], ask = ["git push"], deny = ["rm -rf"] }
    filesystem = { allow_write = ["."], deny_write = ["a\"\\"], deny_read = ["b"], allow_read = ["b/c"], unprotect = [".git/config"] }
    network = { allowed_domains = ["*.example.com"], denied_domains = ["[::1]:80"], host_ports = [80], publish_ports = [81], unix_sockets = ["/s"], unrestricted = true }
    env = { inherit = ["CI"] }
    limits = { timeout = "5m", max_timeout = "1.5h", output = "2GB", memory = "2GiB", processes = 9 }
    sandbox = { tier = "full", report_denials = false }"#;

#[test]
fn every_key_is_written_back_as_it_was_read() {
    let policy = Policy::from_toml(&EVERYTHING.replace("\"5m\"", "90")).unwrap();
    let written = policy.to_toml();
    assert_eq!(written.lines().filter(|it| it.contains(" = ") && !it.starts_with('#')).count(), 23);
    assert_eq!(Policy::from_toml(&written), Ok(policy));
    assert_eq!(Policy::from_toml(&Policy::default().to_toml()), Ok(Policy::default()));
}

#[test]
fn units_and_host_names_read_in_any_spelling() {
    let typed = (EVERYTHING.replace("2GB", "2 GB").replace("2GiB", "2gib").replace("5m", "5 min"))
        .replace("example.com", "EXAMPLE.Com.")
        .replace("\"ask\"", "\"Ask\"");
    assert_eq!(Policy::from_toml(&typed).unwrap(), Policy::from_toml(EVERYTHING).unwrap());
}

#[test]
fn sandbox_runtime_settings_load() {
    let settings = r#"{
        "network": {"allowedDomains": ["GitHub.com"], "deniedDomains": [], "allowLocalBinding": true},
        "filesystem": {"allowGitConfig": true, "denyRead": ["~/.ssh"], "allowWrite": ["."], "deny_write": []},
        "ignoreViolations": {"*": ["/usr/bin"]}, "limits": {"processes": 9}}"#;
    let policy = Policy::from_json(&format!("\u{feff}{}", settings.replace('\n', "\r\n"))).unwrap();
    assert_eq!(policy.network().allowed_domains[0].to_string(), "github.com");
    assert_eq!(policy.paths(PathRule::Unprotect).collect::<Vec<_>>(), [".git/config"]);
    let notes: Vec<&str> = policy.notes().collect();
    assert!(notes.len() == 2 && notes[0].contains("network.allowLocalBinding"), "{notes:?}");
}

#[test]
fn an_error_gives_its_place_and_the_way_out() {
    let toml = |text| Policy::from_toml(text).unwrap_err().to_string();
    let json = |text| Policy::from_json(text).unwrap_err().to_string();
    for (error, place, remedy) in [
        (toml("[filesystem]\n  allowWrite = []"), "2, column 3", "`allow_write`"),
        (toml("timeout = 5"), "1, column 1", "`timeout` in `limits`"),
        (toml("[commands]\nallow = ['ls', 'git *']"), "2, column 16", "without patterns"),
        (
            toml("network.allowed_domains = ['https://a.example']"),
            "1, column 28",
            "without a scheme",
        ),
        (json("{\"filesystem\":\n{\"denyReads\": []}}"), "2, column 12", "`denyRead`"),
        (
            json("{\"network\": {\"httpProxyPort\": 1}}"),
            "1, column 28",
            "network.httpProxyPort is a restriction",
        ),
        (json("{\"limits\": {\"maxTimeout\": 1, \"max_timeout\": 2}}"), "1, column 42", "twice"),
        (toml("network.host_ports = [70000]"), "1, column 23", "below 65536"),
        (json("{} {}"), "1, column 4", "trailing"),
    ] {
        assert!(error.starts_with(&format!("line {place}: ")) && error.contains(remedy), "{error}");
    }
}

#[test]
fn the_published_schema_is_the_generated_one() {
    let remedy = "run `tollrun policy schema >docs/policy.schema.json`";
    assert!(Policy::json_schema() == include_str!("../../../docs/policy.schema.json"), "{remedy}");
}

#[test]
fn protect_depth_goes_from_zero_to_ten() {
    let read = |levels: i32| Policy::from_toml(&format!("filesystem.protect_depth = {levels}"));
    assert_eq!(read(0), Ok(Policy::default()));
    assert_eq!(read(3).unwrap().protect_depth(), 3);
    assert_eq!(read(10), Ok(Policy::default().with_protect_depth(99)));
    for levels in [-1, 11] {
        assert!(read(levels).unwrap_err().to_string().contains("from 0 to 10"));
    }
}

#[test]
fn a_limit_of_zero_has_to_be_spelled_out() {
    for key in ["timeout", "max_timeout", "output", "memory", "processes"] {
        let read = |value| Policy::from_toml(&format!("limits.{key} = {value}"));
        for mistake in ["0", "'0'", "'0s'", "'0B'", "'0.000000000'"] {
            assert!(read(mistake).unwrap_err().to_string().contains("above zero"), "{key}");
        }
        assert!(read("'Zero'").unwrap().to_toml().contains(&format!("\n{key} = \"zero\"")));
    }
}

#[test]
fn the_adding_forms_keep_what_the_file_had() {
    let read = |text| Policy::from_toml(text).unwrap();
    let added = read("filesystem.deny_read = ['a']\nnetwork.denied_domains = ['a.example']")
        .with_added_paths(PathRule::DenyRead, ["b"])
        .with_added_paths(PathRule::DenyRead, ["c"])
        .with_added_paths(PathRule::AllowWrite, ["/out"])
        .with_added_network(read("network.allowed_domains = ['*.example']").network().clone());
    let expected = "filesystem = { deny_read = ['a', 'b', 'c'], allow_write = ['.', '/out'] }
        network = { denied_domains = ['a.example'], allowed_domains = ['*.example'] }";
    assert_eq!(added, read(expected));

    let read_only = read("filesystem.allow_write = []");
    let added = read_only.with_added_paths(PathRule::AllowWrite, ["out"]);
    assert_eq!(added, read("filesystem.allow_write = ['out']"));
}

#[test]
fn a_bad_credential_or_range_names_its_remedy_and_no_value() {
    for (text, remedy) in [
        ("credentials.A = 'the-value'", "its value stays out"),
        ("credentials.A = { hosts = ['a.test'], value = 'the-value' }", "`hosts` or `file`"),
        ("credentials.the-value.hosts = ['a.test']", "letters, digits and _"),
        ("[credentials.A]", "has no hosts"),
        ("credentials.A.hosts = ['*:443']", "every host"),
        ("credentials.A.hosts = ['https://a.test']", "without a scheme"),
        ("credentials.files = []", "filesystem.deny_read"),
        ("network.unlisted = 'allow'", "add \"*\""),
        ("network.allowed_domains = ['10.0.0.5/8']", "write 10.0.0.0/8"),
        ("network.denied_domains = ['10.0.0.0/33']", "is not a host"),
    ] {
        let error = Policy::from_toml(text).unwrap_err().to_string();
        assert!(error.contains(remedy) && !error.contains("the-value"), "{error}");
    }
}
