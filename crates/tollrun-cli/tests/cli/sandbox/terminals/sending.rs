//! The terminal that a command gets, and what `tollrun send` promises.

use tollrun_tests::host_has;

use super::{Talk, everywhere};
use crate::sandbox::TIERS;
use crate::{Ran, TOLLRUN, User};

#[test]
fn a_command_gets_a_controlling_terminal_and_its_last_bytes_are_kept() {
    for flags in everywhere() {
        let user = User::default();
        let text = r"stty size </dev/tty; test -c $(tty) && echo $TERM >/dev/stderr; seq 30000; printf '\033[1mend'";
        let done = user.sandboxed_with(
            &[&flags[..], &["--tty", "--size", "90x30", "--tail", "9"]].concat(),
            text,
        );
        assert_eq!(done.prints("30000\nend").text("terminal"), "90x30");
        let numbers = (1..=30_000).map(|it| it.to_string() + "\r\n").collect::<String>();
        let expected = format!("30 90\r\nxterm-256color\r\n{numbers}\x1b[1mend");
        assert!(user.stored(&done.0) == expected.as_bytes(), "{flags:?}");
    }
}

#[test]
fn ctrl_c_reaches_the_command_and_a_session_keeps_what_was_typed() {
    for flags in everywhere() {
        let text = "read name; export name; trap 'exit 7' INT; cat";
        let talk = Talk::start(User::default(), &[&flags[..], &["--tty"]].concat(), text);
        talk.say("Ada").send(&["--key", "ctrl-c"]);
        assert_eq!(talk.end().0["exitCode"], 7, "{flags:?}");
        let kept = if flags.contains(&"--session") { "Ada\n" } else { "\n" };
        talk.user.sandboxed_with(&flags, "echo $name").prints(kept);
    }
}

#[test]
fn the_end_of_input_comes_after_all_that_was_sent() {
    for (kind, expected) in [("--open-stdin", "7\n"), ("--tty", "one\ntwo7\n")] {
        let talk = Talk::start(User::default(), &[kind], "wc -c");
        talk.send(&["one", "--key", "enter"]).send(&["two", "--eof"]).end().prints(expected);
        let late = talk.try_to_send(&["more"]);
        assert!(late.status == 125 && late.stderr.contains("has ended"), "{late:?}");
    }
    let piped =
        User::default().script("seq 3 | run --tty --stdin --json -c 'wc -l >count'; cat count");
    assert!(piped.stdout.ends_with("}\n3\n"), "{piped:?}");
}

#[test]
fn what_cannot_be_sent_is_refused_and_nothing_of_it_arrives() {
    let talk = Talk::start(User::default(), &["--open-stdin"], "cat");
    talk.user.run(&["--detach", "--id", "closed", "--", "sleep", "60"]);
    for (args, complaint) in [
        (&["send", "it", "a", "--key", "nope"][..], "there is no key"),
        (&["send", "it", "a", "--key", "ctrl-c"], "needs a terminal"),
        (&["send", "it"], "nothing to send"),
        (&["send", "closed", "a"], "takes no input"),
        (&["send", "other", "a"], "no run has the id"),
        (&["attach", "it"], "needs a terminal"),
        (&["run", "--tty", "--size", "1000x40", "--", "true"], "999 columns"),
    ] {
        let refused = talk.user.verb(args);
        assert!(refused.status == 125 && refused.stderr.contains(complaint), "{refused:?}");
    }
    talk.user.verb(&["kill", "closed"]);
    let too_much = talk.user.script("yes | $TOLLRUN send it --stdin");
    assert!(too_much.stderr.contains("at most 1 MiB"), "{too_much:?}");
    talk.send(&["--eof"]).end().prints("");
}

#[test]
fn a_long_line_arrives_whole_or_not_at_all() {
    let talk = Talk::with(User::default(), "stty -echo; wc -c; stty raw; head -c 100000 | wc -c");
    let line = |length| "x".repeat(length);
    talk.say(&line(4095)).send(&[&line(4000)]);
    for text in [line(96), format!("\nshort\n{}", line(4096))] {
        let refused = talk.try_to_send(&[&text]);
        assert!(
            refused.stderr.contains("nothing was sent, because a line has 4096"),
            "{refused:?}"
        );
    }
    talk.send(&["\n", "--eof"]).ready().send(&[&line(100_000)]).end().prints("8097\n100000\n");
}

#[test]
fn a_command_that_does_not_read_holds_a_send_up_only_for_a_while() {
    let talk = Talk::start(
        User::default(),
        &["--open-stdin"],
        "until [ -e go ]; do sleep 0.1; done; wc -c",
    );
    let refused = talk.user.script("head -c 1000000 /dev/zero | $TOLLRUN send it --stdin");
    let arrived =
        refused.stderr.split_once("only the first ").unwrap().1.split(' ').next().unwrap();
    talk.user.0.write("workspace/go", "");
    talk.send(&["--eof"]).end().prints(&format!("{arrived}\n"));
}

#[test]
fn sends_at_once_do_not_mix() {
    let talk =
        Talk::start(User::default(), &["--open-stdin"], "tr -s a-h | fold -w1 | sort | xargs");
    talk.user.outside("for l in {a..h}; do yes $l | head -200000 | tr -d '\\n' | $TOLLRUN send it --stdin & done; wait");
    talk.send(&["--eof"]).end().prints("a b c d e f g h\n");
}

#[test]
fn a_question_to_the_terminal_is_answered_even_where_a_secret_could_begin() {
    let text = r"stty -echo; printf '\033[3;5Hopen-\033[6n'; read -d R at; echo ${at#*[}";
    let flags = ["--tty", "--secret", "TOKEN"];
    Talk::start(User::default(), &flags, text).end().prints("open-3;10\n");
}

#[test]
fn a_secret_is_kept_from_the_echo_and_the_screen() {
    let talk =
        Talk::start(User::default(), &["--tty", "--size", "8x9", "--secret", "TOKEN"], "cat");
    for letter in "open-sesame\n".chars() {
        talk.send(&["--", &letter.to_string()]);
    }
    talk.send(&["--eof"]).end().prints("[secret:TOKEN]\n[secret:TOKEN]\n");
    assert_eq!(talk.screen(), "[secret:\nTOKEN]\n[secret:\nTOKEN]\n");
    talk.user.outside("! grep -r sesame ../state");
}

#[test]
fn no_sandboxed_command_can_send() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let talk = Talk::start(User::default(), &["--open-stdin", "--sandbox", "none"], "cat");
        std::fs::copy(&*TOLLRUN, talk.user.0.path("workspace/tollrun")).unwrap();
        let text = format!("./tollrun send --state-dir {:?} it text", talk.user.0.path("state"));
        assert_eq!(Ran::of(&mut talk.user.confined(&["--sandbox", tier, "-c", &text])).status, 125);
        talk.send(&["--eof"]).end().prints("");
    }
}

#[test]
fn a_secret_is_kept_from_the_screen_of_a_program_that_wraps_it() {
    if !host_has(&["less", "vim"]) {
        return;
    }
    for program in ["less", "vim -n"] {
        let user = User::default();
        let lines = (30..40).map(|indent| format!("{}open-sesame\n", "_".repeat(indent)));
        user.0.write("workspace/file", lines.collect::<String>());
        let flags = ["--tty", "--size", "40x30", "--secret", "TOKEN"];
        let screen = Talk::start(user, &flags, &format!("{program} file")).ready().screen();
        assert!(screen.contains("[secret") && !screen.contains("me\n"), "{program}:\n{screen}");
    }
}

#[test]
fn a_line_is_not_cut_when_the_terminals_rules_are_unusual_or_change() {
    let half = "y".repeat(3000);
    let talk = Talk::with(User::default(), "stty -icrnl -echo; head -1 | wc -c");
    assert!(talk.try_to_send(&[&format!("{half}\r{half}\n")]).stderr.contains("nothing was sent"));

    let text = "stty -icanon -echo; echo raw; read -N 1; stty icanon; head -1 | wc -c";
    let talk = Talk::with(User::default(), text);
    let refused = talk.try_to_send(&[&format!("{}\n", half.repeat(5))]);
    assert!(refused.stderr.contains("only the first 4000 of 15001"), "{refused:?}");
}

#[test]
fn an_erased_line_gets_one_end_of_input() {
    let talk = Talk::with(User::default(), "cat; echo first; cat; echo second");
    let screen = talk.send(&["a", "--key", "backspace", "--eof"]).ready().screen();
    assert_eq!(screen, "first\n");
}
