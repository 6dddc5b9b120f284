//! Each format keeps its settings and loses its secrets.
#![cfg(test)]

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use tollrun_settings::Format::{self, *};
use tollrun_settings::redact;

/// Each has a format, a file in which every secret is `S3CRET`, and its copy.
const CASES: &[(Format, &str, &str)] = &[
    (
        Npm,
        "ignore-scripts=true ; _auth=S3CRET\n; _auth=S3CRET\n@auth:registry=https://u:S3CRET@a/\n\
         //a/:_authToken = \"S3CRET\"\n//b/:_password=S3CRET\nalways-auth=true\nS3CRET\n\
         //c/:_authToken=${GIVEN}\n//d/:_authToken=${OTHER}\ncafile=${OTHER}/ca\n",
        "ignore-scripts=true\n@auth:registry=https://a/\nalways-auth=true\n//c/:_authToken=${GIVEN}\n",
    ),
    (
        YarnClassic,
        "# yarn lockfile v1\nignore-scripts true\n\"//a/:_authToken\" \"S3CRET\"\n",
        "ignore-scripts true\n",
    ),
    (
        Ini,
        "[global]\nindex-url = https://u:S3CRET@a/simple\nextra-index-url =\n  https://S3CRET@b/\n\
         password: S3CRET\n  S3CRET\n",
        "[global]\nindex-url = https://a/simple\nextra-index-url =\n  https://b/\n",
    ),
    (
        Properties,
        "org.gradle.daemon=false\nsigningKey=S3CRET\\\n  S3CRET\nrepo=https\\://u\\:S3CRET@a\n\
         org.gradle.jvmargs=-Xmx1g -Dhttp.proxyPassword=S3CRET\nrepo.password S3CRET",
        "org.gradle.daemon=false\nsigningKey=\nrepo=https://a\n\
         org.gradle.jvmargs=-Xmx1g -Dhttp.proxyPassword=\nrepo.password=\n",
    ),
    (
        Toml,
        "[registries.a]\nindex = 'sparse+https://S3CRET@a/'\ntoken = '''\nS3CRET'''\n\
         [pypi-token]\nb = 'S3CRET'\n[http-basic.c]\nusername = 'S3CRET'\n",
        "[registries.a]\nindex = \"sparse+https://a/\"\n",
    ),
    (
        Yaml,
        "enableScripts: false\nnpmScopes: {a: {npmAuthToken: S3CRET, npmAlwaysAuth: true}}\n\
         npmAuthIdent: |\n  S3CRET\nchannels: ['https://u:S3CRET@a']\nfolder: ${OTHER}\n",
        "---\nenableScripts: false\nnpmScopes:\n  a:\n    npmAlwaysAuth: true\nchannels:\n  - \"https://a\"\n",
    ),
    (
        Bundler,
        "---\nBUNDLE_JOBS: \"4\"\nBUNDLE_GEMS__EXAMPLE__COM: \"S3CRET\"\nBUNDLE_BUILD__PG: \"--with-a\"\n",
        "---\nBUNDLE_JOBS: \"4\"\nBUNDLE_BUILD__PG: \"--with-a\"\n",
    ),
    (
        Xml,
        "<s><offline>true</offline><!-- <password>S3CRET</password> --><server><id>a</id>\
         <password><![CDATA[S3CRET]]></password><httpHeaders><p><value>S3CRET</value></p></httpHeaders>\
         </server><url>https://u:S3CRET@a/?a&amp;b</url><password>${env.GIVEN}</password>\
         <add key=\"ClearTextPassword\" value=\"S3CRET\"/><add key=\"a\" value=\"https://S3CRET@a\"/></s>",
        "<s><offline>true</offline><server><id>a</id><password></password></server>\
         <url>https://a/?a&amp;b</url><password>${env.GIVEN}</password><add key=\"a\" value=\"https://a\"/></s>",
    ),
    (
        Xml,
        "<s><headers><p><value>S3CRET</value></p></headers><fileCert password=\"S3CRET\"/>\
         <packageSources><add key=\"auth-feed\" value=\"https://a\"/></packageSources></s>",
        "<s><packageSources><add key=\"auth-feed\" value=\"https://a\"/></packageSources></s>",
    ),
    (
        Toml,
        "[patch.crates-io]\ncookie = '1'\n[registries.auth]\ncredential-provider = 'a'\ntoken = 'S3CRET'\n\
         [scopes.b]\ntoken = '$GIVEN'\n",
        "[patch.crates-io]\ncookie = \"1\"\n\n[registries.auth]\ncredential-provider = \"a\"\n\n\
         [scopes.b]\ntoken = \"$GIVEN\"\n",
    ),
    (Bundler, "BUNDLE_NEXUS: u:S3CRET\nBUNDLE_WITH: a:b\n", "---\nBUNDLE_WITH: \"a:b\"\n"),
    (
        Git,
        "[user]\nname = Me\n[url \"https://S3CRET@a/\"]\ninsteadOf = ssh://git@a/\n\
         [http]\nextraHeader = X: S3CRET\n[github]\ntoken = S3CRET\n",
        "[user]\n\tname = \"Me\"\n[url \"https://a/\"]\n\tinsteadof = \"ssh://git@a/\"\n",
    ),
];

fn copy_of(format: Format, text: &str) -> Result<(String, bool), String> {
    let redacted = redact(format, text.as_bytes(), &|name| name == "GIVEN");
    let redacted = redacted.map_err(|error| error.to_string())?;
    Ok((String::from_utf8(redacted.content).unwrap(), redacted.differs))
}

#[test]
fn settings_stay_and_secrets_go_however_the_file_was_saved() {
    for &(format, text, expected) in CASES {
        for saved in [text.to_owned(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
            let (copy, differs) = copy_of(format, &saved).unwrap();
            assert_eq!((copy.trim_end(), differs), (expected.trim_end(), true), "{format:?}");
        }
        assert_eq!(copy_of(format, expected), Ok((expected.to_owned(), false)), "{format:?}");
    }
}

#[test]
fn a_secret_in_a_comment_calls_for_a_copy_and_another_comment_does_not() {
    assert_eq!(copy_of(Toml, "a = 1\n# token = 'S3CRET'"), Ok(("a = 1\n".to_owned(), true)));
    assert_eq!(copy_of(Toml, "a = 1\n# b = 2"), Ok(("a = 1\n".to_owned(), false)));
}

#[test]
fn a_file_that_cannot_be_parsed_is_refused_without_being_quoted() {
    let (deep_yaml, deep_xml) = ("- ".repeat(100_000), "<a>".repeat(9_999));
    for (format, text, why) in [
        (Toml, "a = 1\ntoken = S3CRET", "line 2 cannot be parsed"),
        (Yaml, "a: 1\nb: [S3CRET", "cannot be parsed"),
        (Yaml, "a: &a [1]\nb: *a", "alias"),
        (Yaml, &deep_yaml, "nested over 32"),
        (Toml, &format!("a = {}", "[".repeat(100_000)), "line 1"),
        (Xml, "<a>\n<password>S3CRET</a>", "line 2 cannot be parsed"),
        (Xml, &deep_xml, ""),
        (Ini, "[a]\nS3CRET", "line 2 cannot be parsed"),
        (Git, "[a]\nb = \"S3CRET\n", "line 2 cannot be parsed"),
        (Npm, "key=\"-----BEGIN KEY-----\nS3CRET=\n", "line 1 cannot be parsed"),
        (Npm, "a\0=\0", "UTF-16"),
        (Npm, &"a=1\n".repeat(300_000), "over 1 MiB"),
    ] {
        let refusal = copy_of(format, text).unwrap_err();
        assert!(refusal.contains(why) && !refusal.contains("S3CRET"), "{format:?}: {refusal}");
    }
}

#[test]
fn no_damage_causes_a_panic() {
    let noise =
        select(&["", "\n", "\"", "'", "\\", "${", "}", "é", "=", ":", "@", "<", "#", "\r"][..]);
    let edits = prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, noise), 1..5);
    let config = Config {
        rng_seed: RngSeed::Fixed(18),
        failure_persistence: None,
        ..Config::with_cases(5000)
    };
    let verdict = TestRunner::new(contextualize_config(config)).run(
        &(select(CASES), edits),
        |((format, text, _), edits)| {
            let mut damaged = text.as_bytes().to_vec();
            for (at, length, piece) in edits {
                let start = at.index(damaged.len());
                damaged.splice(start..damaged.len().min(start + length), piece.bytes());
            }
            let _ = redact(format, &damaged, &|_| false);
            Ok(())
        },
    );
    verdict.unwrap_or_else(|failure| panic!("{failure}"));
}
