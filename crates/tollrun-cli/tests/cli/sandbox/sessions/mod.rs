//! Sessions, in each tier.

mod holder;
mod jobs;
mod policy;
mod state;

use std::ops::Deref;
use std::process::Command;

use serde_json::Value;
use tollrun_tests::host_has;

use super::Done;
use crate::{Ran, User};

/// A user whose calls go to the session `dev`.
struct Dev {
    user: User,
    tier: &'static str,
}

impl Dev {
    fn new(tier: &'static str) -> Self {
        Self { user: User::default(), tier }
    }

    fn in_each_tier() -> impl Iterator<Item = Self> {
        ["full", "landlock", "none"].into_iter().filter_map(Self::if_the_host_has)
    }

    fn if_the_host_has(tier: &'static str) -> Option<Self> {
        (tier == "none" || host_has(&[tier])).then(|| Self::new(tier))
    }

    fn call(&self, args: &[&str]) -> Command {
        self.confined(&[&["--session", "dev", "--sandbox", self.tier], args].concat())
    }

    fn sh(&self, text: &str) -> Done {
        self.sh_with(&[], text)
    }

    fn sh_with(&self, args: &[&str], text: &str) -> Done {
        self.done(&Ran::of(self.call(args).args(["--json", "-c", text])))
    }

    /// Runs text that leaves something running, and gives that job's id.
    #[track_caller]
    fn job(&self, text: &str) -> String {
        self.sh(text).text("background").to_owned()
    }

    fn wait(&self, id: &str) -> Done {
        self.done(&self.verb(&["wait", "--json", id]))
    }

    fn listed(&self) -> Value {
        let [only] = <[Value; 1]>::try_from(self.sessions()).unwrap();
        only
    }

    /// A number for `sleep` by which a test finds its own process.
    fn mark(&self) -> String {
        let inode = std::os::unix::fs::MetadataExt::ino(&self.0.path("").metadata().unwrap());
        format!("600.{}{inode}", std::process::id())
    }
}

impl Deref for Dev {
    type Target = User;

    fn deref(&self) -> &User {
        &self.user
    }
}

impl Done {
    #[track_caller]
    fn notes_nothing(&self) -> &Self {
        assert!(!self.list("diagnostics").iter().any(|it| it.contains("[session]")), "{}", self.0);
        self
    }
}
