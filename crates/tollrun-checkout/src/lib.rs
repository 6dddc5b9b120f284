//! Disposable checkouts of a git commit.
//!
//! [`Checkouts`] is the directory that they are made in. It gives a [`Stage`] for each, which is
//! filled with a [`Tree`] and later removed.
//!
//! The repository is only read, and may have been written by anyone. Git runs through a
//! [`Spawner`], so it sees no more than a command would, and even without a
//! sandbox it runs no program that the repository names. It needs `sh`, and git 2.32 or later.
//!
//! ```
//! use tollrun_checkout::Checkouts;
//! use tollrun_policy::{Policy, Tier};
//! use tollrun_spawn::ProcessGroupSpawner;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (repository, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let (repository, scratch) = (repository.path(), scratch.path());
//! # let commit = "git init -q; echo committed >notes; git add notes
//! #     git -c user.name=test -c user.email=test@example.invalid commit -qm notes";
//! # let mut shell = std::process::Command::new("sh");
//! # assert!(shell.args(["-ec", commit]).env("HOME", scratch).current_dir(repository).status()?.success());
//! std::fs::write(repository.join("notes"), "edited since\n")?;
//!
//! let (spawner, policy) = (ProcessGroupSpawner::new(), Policy::default().with_tier(Tier::None));
//! let stage = Checkouts::new(scratch.join("checkouts")).stage()?;
//! let tree = stage.check_out(&spawner, &policy, repository, "HEAD").await?;
//! assert_eq!(std::fs::read_to_string(tree.workspace.join("notes"))?, "committed\n");
//! stage.remove().await?;
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod bring;
mod error;
mod git;
mod process;
mod stage;
mod virtual_environment;

pub use error::CheckoutError;
pub use git::Tree;
pub use stage::{Checkouts, Stage};
pub use tollrun_completion::{Checkout, Reason};
pub use tollrun_policy::Policy;
pub use tollrun_spawn::Spawner;
