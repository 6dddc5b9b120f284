//! A person at a terminal. That terminal is the one of an outer run, which the tests type into.

use tollrun_tests::host_has;

use super::Talk;
use crate::{Ran, TOLLRUN, User};

/// Runs `text` where `tollrun` is the one under test, and then says whether the terminal is as it was.
fn person(user: User, text: &str) -> Talk {
    let (program, state) = (&*TOLLRUN, user.0.path("state"));
    let text = format!(
        "tollrun() {{ {program:?} --state-dir {state:?} \"$@\"; }}; before=$(stty -g); {text}
        echo status $?; [ $(stty -g) = $before ] && echo restored"
    );
    Talk::start(user, &["--tty", "--size", "100x30", "--sandbox", "none"], &text)
}

#[test]
fn a_run_is_interactive_with_job_control_and_the_windows_size() {
    if !host_has(&["full"]) {
        return;
    }
    for session in ["", "--session dev"] {
        let run =
            format!("tty >outer; tollrun run --tty {session} --env 'PS1=inner> ' -- bash --norc");
        let person = person(User::default(), &run);
        let type_and_see = |keys: &str, pattern: &str| {
            person.send(&[keys]).until(&["--for", pattern]);
        };
        person.until(&["--for", "inner>"]);
        type_and_see("stty size; sh -c 'echo a$((1 + 1)); exec sleep 600'\r", "^a2");
        person.shows("30 100");
        type_and_see("\x1a", "Stopped");
        type_and_see("fg\r", "^sh -c");
        person.user.outside("stty -F $(cat outer) rows 20 columns 90");
        tollrun_tests::eventually(|| person.send(&["\x03"]).screen().ends_with("inner>\n"));
        type_and_see("until [ \"$(stty size)\" = '20 90' ]; do :; done; echo b$((1 + 1))\r", "^b2");
        person.send(&["exit 3\r"]).succeeds().shows("status 3\nrestored");
    }
}

#[test]
fn the_terminal_is_restored_after_a_timeout_and_a_signal() {
    let full_screen = r#"-c 'printf "\033[?1049hmess"; echo $PPID >parent; sleep 600'"#;
    let run = |flags| {
        person(User::default(), &format!("tollrun run --sandbox none --tty {flags} {full_screen}"))
    };
    let timed_out = run("--timeout 300ms");
    assert!(!timed_out.succeeds().shows("status 124\nrestored").screen().contains("mess"));

    let signalled = run("");
    tollrun_tests::eventually(|| signalled.user.file("parent").ends_with('\n'));
    signalled.user.outside("kill $(cat parent)");
    assert!(!signalled.succeeds().shows("status 143\nrestored").screen().contains("mess"));
}

#[test]
fn a_question_gets_one_answer() {
    let ask =
        r#"stty -echo; printf "\033[6n"; read -d R at; echo asked; read rest; echo "[$rest]""#;
    let person = person(User::default(), &format!("tollrun run --sandbox none --tty -c '{ask}'"));
    person.until(&["--for", "asked"]).send(&["\r"]).succeeds().shows("[]");
}

#[test]
fn a_person_takes_a_run_over_and_leaves_it_as_it_was() {
    let user = User::default();
    let text = "echo earlier; while read line; do echo $line $(stty size); done; exit 4";
    Ran::of(&mut user.tollrun(&[
        "--tty",
        "--detach",
        "--timeout",
        "60",
        "--id",
        "inner",
        "-c",
        text,
    ]));
    user.verb(&["wait", "inner", "--input"]);
    let person = person(user, "tollrun attach inner; echo left $?; read; tollrun attach inner");
    person.until(&["--for", "earlier"]).send(&["one\r"]).until(&["--for", "one 30 100"]);
    person.send(&["\x1d"]).until(&["--for", "left 0"]);

    tollrun_tests::eventually(|| person.user.verb(&["show", "inner"]).stdout.contains("120x40"));
    person.user.verb(&["send", "inner", "two\n"]);
    person.send(&["\r"]).until(&["--for", "two 40 120"]);
    person.send(&["\x04"]).succeeds().shows("status 4\nrestored");
}
