//! What would otherwise make people turn the sandbox off. `cargo xtask everyday` tries whole toolchains.

mod causes;
mod git;
mod host;
mod settings;

use tollrun_tests::host_has;

use super::{Done, TIERS};

/// The sandboxed tiers, or none if the host lacks one of them or one of these tools.
fn tiers_with(tools: &[&str]) -> impl Iterator<Item = &'static str> + use<> {
    host_has(&[&TIERS, tools].concat()).then_some(TIERS).into_iter().flatten()
}

impl Done {
    #[track_caller]
    fn has_no_notes(&self) -> &Self {
        assert_eq!(self.list("diagnostics"), [""; 0], "{}", self.0);
        self
    }
}
