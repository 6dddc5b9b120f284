//! The network rules of a policy.

use std::fmt;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;

use crate::{Domain, PolicyError, Preset};

/// What a command may reach beyond its own loopback. By default, nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Network {
    /// Hosts that it may connect to.
    pub allowed_domains: Vec<Domain>,
    /// Services whose hosts it may connect to.
    pub presets: Vec<Preset>,
    /// Hosts that it may not connect to, even if another rule allows them.
    pub denied_domains: Vec<Domain>,
    /// What becomes of a connection to a host that is in neither list.
    pub unlisted: Unlisted,
    /// Ports on the host's loopback that it may connect to.
    pub host_ports: Vec<NonZeroU16>,
    /// Its own ports that the host's loopback may connect to.
    pub publish_ports: Vec<NonZeroU16>,
    /// The host's Unix sockets that it may connect to.
    pub unix_sockets: Vec<PathBuf>,
    /// Whether it has the host's whole network.
    pub unrestricted: bool,
}

impl Network {
    /// The allowed domains, with those of the presets.
    pub fn allowed(&self) -> impl Iterator<Item = Domain> {
        let of_presets = self.presets.iter().flat_map(|preset| preset.domains());
        self.allowed_domains.iter().cloned().chain(of_presets)
    }
}

/// What becomes of a connection to a host that the policy does not name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unlisted {
    /// It is refused.
    #[default]
    Deny,
    /// It waits while the approver is asked.
    Ask,
}

impl FromStr for Unlisted {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "deny" => Ok(Self::Deny),
            "ask" => Ok(Self::Ask),
            _ => Err(PolicyError::new(format!(
                "{text:?} is neither deny nor ask; to allow every public host, add \"*\" to allowed_domains"
            ))),
        }
    }
}

impl fmt::Display for Unlisted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Deny => "deny",
            Self::Ask => "ask",
        })
    }
}
