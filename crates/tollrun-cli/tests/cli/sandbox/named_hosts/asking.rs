//! `network.unlisted = "ask"`, with a person at a terminal.

use super::{Lab, WITHOUT_THE_VARIABLES, tiers_with};
use crate::{Ran, TOLLRUN};

const POLICY: &str = "[network]\nunlisted = 'ask'\nallowed_domains = ['127.0.0.2']\ndenied_domains = ['a.wild.test']";

/// It runs its arguments at a terminal, says yes only about api.test, and prints each host that it is asked about.
const PERSON: &str = r"import os, pty, re, sys
child, terminal = pty.fork()
if child == 0: os.execv(sys.argv[1], sys.argv[1:])
screen = b''
try:
    while piece := os.read(terminal, 9999):
        screen += piece
        if screen.endswith(b'[y/N] '):
            host = re.findall(rb'connect to (\S+)', screen)[-1]
            print(host.decode())
            os.write(terminal, b'y\n' if host == b'api.test' else b'n\n')
except OSError: pass
os.wait()";

impl Lab {
    /// Gives the hosts that the person was asked about, and what the command has printed.
    fn run_at_a_terminal(&self, args: &[&str], text: &str) -> (String, String) {
        let mut run = self.command("python3");
        run.args(["-c", PERSON, &TOLLRUN, "run"])
            .args(args)
            .args(["-c", &format!("({text}) >printed")]);
        (Ran::of(&mut run).stdout, self.user.file("printed"))
    }
}

#[test]
fn each_host_is_asked_about_once_in_a_run_or_a_session() {
    let text = "curl -sfZ api.test api.test:8080 other.test other.test:8080 a.wild.test 2>/dev/null | uniq -c | tr -d ' '";
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        for text in [text.to_owned(), format!("{WITHOUT_THE_VARIABLES}; {text}")] {
            let (asked, printed) = lab.run_at_a_terminal(&["--sandbox", tier], &text);
            let mut asked: Vec<&str> = asked.lines().collect();
            asked.sort_unstable();
            assert_eq!((asked, &*printed), (vec!["api.test", "other.test"], "2hello\n"));
        }
        let (args, text) =
            (["--sandbox", tier, "--session", "dev"], "curl -sf api.test other.test");
        // Where nobody could be asked, there was no answer to remember.
        lab.run_with(&args, "curl -f api.test")
            .fails_with(&["connect api.test:80 allowed_domains"]);
        assert_eq!(
            lab.run_at_a_terminal(&args, text),
            ("api.test\nother.test\n".into(), "hello\n".into())
        );
        assert_eq!(lab.run_at_a_terminal(&args, text), (String::new(), "hello\n".into()));
    }
}

#[test]
fn approve_does_not_answer_and_questions_have_a_limit() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        lab.run_with(&["--sandbox", tier, "--approve"], "curl -f api.test")
            .fails_with(&["connect api.test:80 allowed_domains"])
            .notes("--approve does not answer");
        let (asked, _) =
            lab.run_at_a_terminal(&["--sandbox", tier], "curl -s 'http://h[1-25].test'");
        assert_eq!((asked.lines().count(), lab.requests().len()), (20, 0));
    }
}
