//! What a sandbox has to know about other tools' settings files.
//!
//! Many such files hold both settings and credentials. [`redact`] reads one in its [`Format`], and gives
//! a copy that has only the settings. And git's configuration holds both harmless keys and keys that
//! name programs. [`check_git_change`] accepts a change only if it is confined to the harmless ones.
//!
//! Both take bytes, so opening files is the caller's to do.
//!
//! ```
//! use tollrun_settings::{Format, GitFile, check_git_change, redact};
//!
//! let npmrc = b"ignore-scripts=true\n//example.com/:_authToken=open-sesame\n";
//! assert_eq!(redact(Format::Npm, npmrc, &|_| false)?.content, b"ignore-scripts=true\n");
//!
//! assert!(check_git_change(GitFile::Repository, b"", b"[user]\nname = Me").is_ok());
//! assert!(check_git_change(GitFile::Repository, b"", b"[core]\nfsmonitor = ./x").is_err());
//! # Ok::<(), tollrun_settings::Unparsable>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod git;
mod redact;

pub use error::{MAX_BYTES, Unparsable};
pub use git::{GitChange, GitFile, RefusedChange, RemoteUrl, check_git_change, new_git_urls};
pub use redact::{Format, Redacted, redact};
