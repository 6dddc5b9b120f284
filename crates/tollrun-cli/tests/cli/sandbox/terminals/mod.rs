//! Terminals and open input, in each tier, in and out of sessions. No test here sleeps.

mod person;
mod programs;
mod sending;
mod waiting;

use serde_json::Value;
use tollrun_tests::host_has;

use super::Done;
use crate::{Ran, User};

/// A run that takes input, with the id `it`.
struct Talk {
    user: User,
}

/// The flags for each tier, alone and in a session.
fn everywhere() -> impl Iterator<Item = Vec<&'static str>> {
    let tiers =
        ["full", "landlock", "none"].into_iter().filter(|it| *it == "none" || host_has(&[it]));
    tiers.flat_map(|tier| [vec!["--sandbox", tier], vec!["--sandbox", tier, "--session", "dev"]])
}

impl Talk {
    #[track_caller]
    fn start(user: User, flags: &[&str], text: &str) -> Self {
        let mut run = user.confined(&["--detach", "--id", "it", "--timeout", "60", "-c", text]);
        let started =
            Ran::of(run.args(flags).envs([("TOKEN", "open-sesame"), ("LANG", "C.UTF-8")]));
        assert_eq!(started.status, 0, "{started:?}");
        Self { user }
    }

    /// On a terminal, in the strongest tier. It returns when the command waits for input.
    #[track_caller]
    fn with(user: User, text: &str) -> Self {
        let talk = Self::start(user, &["--tty"], text);
        talk.ready();
        talk
    }

    fn try_to_send(&self, args: &[&str]) -> Ran {
        self.user.verb(&[&["send", "it"], args].concat())
    }

    #[track_caller]
    fn send(&self, args: &[&str]) -> &Self {
        assert_eq!(self.try_to_send(args).parts(), (0, "", ""));
        self
    }

    /// Types a line, and returns when the command wants the next.
    #[track_caller]
    fn say(&self, line: &str) -> &Self {
        self.send(&[line, "--key", "enter"]).ready()
    }

    #[track_caller]
    fn ready(&self) -> &Self {
        self.until(&["--input"])
    }

    #[track_caller]
    fn until(&self, condition: &[&str]) -> &Self {
        let waited = self.user.verb(&[&["wait", "it", "--timeout", "30"], condition].concat());
        assert_eq!(waited.status, 0, "{waited:?}\n{}", self.screen());
        self
    }

    #[track_caller]
    fn shows(&self, text: &str) -> &Self {
        let screen = self.screen();
        assert!(screen.contains(text), "{text:?} is not in:\n{screen}");
        self
    }

    fn screen(&self) -> String {
        self.user.verb(&["output", "it", "--screen"]).stdout
    }

    fn record(&self) -> Value {
        self.user.verb(&["show", "it", "--json"]).stdout.parse().unwrap()
    }

    fn end(&self) -> Done {
        self.user.done(&self.user.verb(&["wait", "it", "--json"]))
    }

    #[track_caller]
    fn succeeds(&self) -> &Self {
        let ended = self.end();
        assert_eq!(ended.0["exitCode"], 0, "{ended:?}");
        self
    }
}

impl Drop for Talk {
    fn drop(&mut self) {
        self.user.verb(&["kill", "it"]);
    }
}
