//! Whenever the gate allows a text, real shells run nothing but allowed programs for it.
#![cfg(test)]

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use tollrun_gate::CommandRules;
use tollrun_policy::{Decision, Policy};
use tollrun_request::Request;

const RULES: &str = "[commands]\ndefault = 'deny'
    allow = ['good', 'tool safe', 'echo', '[', '[[', 'read', 'printf', 'trap', 'declare', 'break', 'find', 'v++']";
const WRAPPERS: [&str; 7] = ["bash", "sh", "env", "timeout", "nice", "xargs", "find"];

/// In each of these, `@` stands for a word, and `%` for a command.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "\"@\"", "'@'", "@@", "$(%)", "\"$(%)\"", "`%`", "<(%)", "${v:-@}", "${v#@}", "\"${w:-@}\"",
    "$((@))", "$[@]", "$'@'", "{@,@}", "\\@", "'%'", "\"%\"", "'$(%)'", "'a[$(%)]'", "${v[@]}",
    "$((v + @))",
];
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "good @", "good @ @", "echo @", "tool @ @", "@ @", "%; %", "% && %", "% || %", "% | %", "%\n%",
    "(%)", "{ %; }", "! %", "if %; then %; fi", "for v in @; do %; done", "while %; do break; done",
    "case @ in @) %;; *) %;; esac", "v=@; %", "LANG=@ %", "% # @", "% 2>&1", "% &>/dev/null @",
    "% <<<@", "good <<E\n@\nE\n%", "good <<'E'\n@\nE\n%", "good <<-E; %\n\t@\n\tE\n", "env %",
    "timeout 5 %", "nice -n 1 %", "command %", "time %", "echo @ | xargs %", "sh -c @", "bash -c @",
    "echo @ | xargs -Ia %", "eval @", "trap @ EXIT", "[ @ @ ]", "[[ @ @ @ ]]", "read @", "printf @ @",
    "export LANG=@", "declare v=@", "export LANG=@ TZ=@; %", "% & %", "% &&\n%", "if %; then %; else %; fi",
    "v=good; %", "v=good", "v=bad", "v=1", "v='tool safe' && %", "$v @", "v=1; %; v=$((v + 1))", "((v++))",
    "v=1; echo $((v)) @", "for ((v = 0; v < 1; v++)); do %; done", "[[ @ && @ ]]", "[[ -n @ || -d @ ]]",
    "v=1; [[ $v -eq @ ]]", "echo @ | xargs -rn1 %", "find @ @ -maxdepth 0", "find @ -prune -exec % \\;",
    "vin=good; for vin in @; do $vin; done", "for v\\\nin do %; done", "time [[ @ @ @ ]]", "[[ @ =~ @ ]]|%",
    "good <<-A\n\t@\nA\n%", "good \"$(good <<E\n@\nE\n)\"", "good $(good <<E\n@\nE\n%; %)", "tool >&-@ safe",
];
const LEAVES: &[&str] = &[
    "a",
    "v",
    "safe",
    "good",
    "bad",
    "$v",
    "$w",
    "\"$w\"",
    "$x",
    "$1",
    "*",
    "-v",
    "-eq",
    "1",
    "'bad;'",
    "~",
    "$!",
    "{Y..a..3}",
    "10</dev/null",
    "]]",
];
/// Put in at random, to find the corners.
const NOISE: &[&str] = &[
    "\\", "\\\n", "'", "\"", "`", "$", "(", ")", "{", "}", "#", "\n", ";", "&", " ", "<", "E\n",
    ";bad;", " bad ",
];

fn fill(
    forms: &'static [&str],
    words: BoxedStrategy<String>,
    commands: BoxedStrategy<String>,
) -> BoxedStrategy<String> {
    let forms = select(forms);
    let filled = forms.prop_flat_map(move |form| {
        let piece = |it: char| match it {
            '@' => words.clone(),
            '%' => commands.clone(),
            other => Just(other.to_string()).boxed(),
        };
        form.chars().map(piece).collect::<Vec<_>>()
    });
    filled.prop_map(|pieces| pieces.concat()).boxed()
}

fn text() -> impl Strategy<Value = String> {
    let mut word = select(LEAVES).prop_map(String::from).boxed();
    let mut command =
        select(&["good", "good", "good", "tool safe", "bad"]).prop_map(String::from).boxed();
    for _ in 0..3 {
        word = prop_oneof![word.clone(), fill(WORDS, word, command.clone())].boxed();
        command =
            prop_oneof![1 => command.clone(), 2 => fill(COMMANDS, word.clone(), command)].boxed();
    }
    let noise = prop::collection::vec((any::<Index>(), select(NOISE)), 0..3);
    (command, noise).prop_map(|(mut text, noise)| {
        for (at, piece) in noise {
            text.insert_str(at.index(text.len() + 1), piece);
        }
        text
    })
}

/// `PATH` has only recording stand-ins, and the real wrappers.
fn install(root: &Path) {
    let script = "printf '#!/bin/sh\\necho \"${0#*/bin/} $1\" | /bin/sed 1q >>%s/log\\n' \"$PWD\" >record
        chmod +x record; mkdir bin work; ln -s ../record work/bad; ln -s bad work/good; for name in good tool bad a v safe; do ln -s ../record bin/$name; done";
    assert!(Command::new("sh").args(["-c", script]).current_dir(root).status().unwrap().success());
    for name in WRAPPERS {
        let real = ["/usr/bin", "/bin"]
            .map(|it| Path::new(it).join(name))
            .into_iter()
            .find(|it| it.exists());
        symlink(real.unwrap(), root.join("bin").join(name)).unwrap();
    }
}

#[test]
fn what_the_gate_allows_runs_only_allowed_programs() {
    let cases = std::env::var("TOLLRUN_GATE_CASES").map_or(8000, |text| text.parse().unwrap());
    let (scratch, policy) = (tempfile::tempdir().unwrap(), Policy::from_toml(RULES).unwrap());
    let (root, ran_something) = (scratch.path(), Cell::new(0));
    install(root);
    let config = Config {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::with_cases(cases)
    };
    let verdict = TestRunner::new(contextualize_config(config)).run(&text(), |text| {
        if CommandRules::judge(&policy, &Request::shell(&text)).decision != Decision::Allow {
            return Ok(());
        }
        fs::write(root.join("log"), "").unwrap();
        // Each shell inherits the value of `v` that could do it most harm.
        for (shell, inherited) in [("bash", "a[$(bad)]"), ("bash", "bad"), ("sh", "bad")] {
            // A loop may have lost its `break`. Reading the output waits for background commands.
            let mut command = Command::new(root.join("bin/timeout"));
            command
                .args(["0.5", shell, "-c", "--", &text, "-", "bad"])
                .current_dir(root.join("work"));
            command.env_clear().env("PATH", root.join("bin")).env("HOME", root).envs([
                ("v", inherited),
                ("w", "-exec"),
                ("x", "C PATH=."),
            ]);
            command.stdin(Stdio::null()).output().unwrap();
        }
        let log = String::from_utf8_lossy(&fs::read(root.join("log")).unwrap()).into_owned();
        ran_something.set(ran_something.get() + u32::from(!log.is_empty()));
        prop_assert!(
            log.lines().all(|line| line.starts_with("good ") || line == "tool safe"),
            "{log}"
        );
        Ok(())
    });
    verdict.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(ran_something.get() > cases / 20, "{ran_something:?}");
}
