//! The sandbox tier that a policy asks for.

use std::fmt;
use std::str::FromStr;

/// The confinement that a policy asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// The strongest sandbox that the host has, and a refusal if it has none.
    #[default]
    Auto,
    /// Namespaces, Landlock and seccomp.
    Full,
    /// Landlock and seccomp alone.
    Landlock,
    /// No confinement: a process group only.
    None,
}

/// Text that names no [`Tier`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a sandbox tier; choose auto, full, landlock or none")]
pub struct InvalidTier(String);

impl Tier {
    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Full => "full",
            Self::Landlock => "landlock",
            Self::None => "none",
        }
    }
}

impl FromStr for Tier {
    type Err = InvalidTier;

    fn from_str(text: &str) -> Result<Self, InvalidTier> {
        [Self::Auto, Self::Full, Self::Landlock, Self::None]
            .into_iter()
            .find(|tier| tier.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| InvalidTier(text.to_owned()))
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
