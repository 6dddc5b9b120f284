//! git's configuration files: `syntax` reads them, `harmless` lists what may change in them, and
//! `change` compares two versions.

mod change;
mod harmless;
pub(crate) mod syntax;

pub use change::{GitChange, RefusedChange, RemoteUrl, check_git_change, new_git_urls};
pub use harmless::GitFile;
