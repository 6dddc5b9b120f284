//! Real PostgreSQL, S3 and Temporal servers, which each test starts. Run by `cargo xtask fleet-test`.
#![cfg(test)]

mod interruptions;
mod ledger;
mod libpq;
mod servers;
mod spool;
mod workers;

use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tollrun_tests::Scratch;

/// Hosts that have one workspace, and each a state directory of its own.
#[derive(Default)]
struct Fleet {
    scratch: Scratch,
    variables: Vec<(&'static str, String)>,
}

/// Killed when dropped.
struct Process(Child);

impl Fleet {
    fn with(variables: &[(&'static str, String)]) -> Self {
        Self { variables: variables.into(), ..Self::default() }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.scratch.env()).envs(self.variables.clone());
        command.current_dir(self.scratch.path("workspace")).stdin(Stdio::null());
        command
    }

    fn host(&self, name: &str, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_tollrun"));
        command.env("TOLLRUN_STATE_DIR", self.scratch.path(name)).args(args);
        command
    }

    fn text(&self, name: &str, args: &[&str]) -> String {
        String::from_utf8(self.host(name, args).output().unwrap().stdout).unwrap()
    }

    fn json(&self, name: &str, args: &[&str]) -> Value {
        serde_json::from_str(&self.text(name, args)).unwrap()
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.scratch.path("workspace").join(name)).unwrap_or_default()
    }
}

impl Process {
    fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    fn output(mut self) -> String {
        std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap()
    }

    fn json(self) -> Value {
        serde_json::from_str(&self.output()).unwrap()
    }

    fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id().cast_signed()), signal)
            .unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}
