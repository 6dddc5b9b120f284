//! What would otherwise make people turn the sandbox off. `cargo xtask everyday` tries whole toolchains.

mod causes;
mod git;
mod host;
mod settings;

use tollrun_tests::host_has;

use super::{Done, TIERS};

/// The sandboxed tiers that the host has, or none if it lacks one of these tools.
fn tiers_with(tools: &[&str]) -> impl Iterator<Item = &'static str> + use<> {
    let has_the_tools = host_has(tools);
    TIERS.into_iter().filter(move |tier| has_the_tools && host_has(&[tier]))
}

impl Done {
    #[track_caller]
    fn has_no_notes(&self) -> &Self {
        assert_eq!(self.list("diagnostics"), [""; 0], "{}", self.0);
        self
    }
}
