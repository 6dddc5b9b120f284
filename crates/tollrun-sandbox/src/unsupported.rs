//! A system for which there is no sandbox.
#![expect(clippy::unused_async, clippy::unused_self, reason = "it mirrors the Linux module")]

use std::path::Path;

use tollrun_completion::Sandbox;
use tollrun_spawn::{
    Child, Environment, EnvironmentOptions, Launch, LostRun, SpawnError, TrimOptions, Trimmed,
};

use crate::diagnosis::no_sandbox;
use crate::{Check, Diagnosis};

const WHY: &str = "the sandbox needs Linux on x86-64 or arm64";

#[derive(Debug)]
pub(crate) struct Host;

impl Host {
    pub(crate) const CAN_HAND_OVER: bool = false;

    pub(crate) fn new(_state_dir: &Path, _: tollrun_egress::Egress) -> Self {
        Self
    }

    pub(crate) async fn spawn(&self, _: Launch) -> Result<Child, SpawnError> {
        Err(no_sandbox(WHY))
    }

    pub(crate) async fn prepare(
        &self,
        _: EnvironmentOptions,
    ) -> Result<Box<dyn Environment>, SpawnError> {
        Err(no_sandbox(WHY))
    }

    pub(crate) async fn clear_up_after(&self, _: &LostRun) {}

    pub(crate) async fn remove_unused(&self, _: std::time::SystemTime) {}

    pub(crate) async fn trim(&self, _: TrimOptions) -> Trimmed {
        Trimmed::default()
    }

    pub(crate) async fn diagnose(&self) -> Diagnosis {
        let remedy = "run tollrun in a Linux virtual machine, or pass --sandbox none";
        let checks = ["full", "landlock"].map(|tier| Check::new(tier, WHY, Some(remedy)));
        Diagnosis { sandbox: Sandbox::None, unenforced: Vec::new(), checks: checks.into() }
    }
}
