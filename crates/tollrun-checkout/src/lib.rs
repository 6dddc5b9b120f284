//! Disposable checkouts of a git commit.
//!
//! [`Checkouts`] is the directory that they are made in. It gives a [`Stage`] for each, which is
//! filled with a [`Tree`] and later removed.
//!
//! The repository is only read, and may have been written by anyone. Git runs through a
//! [`Spawner`], so it sees no more than a command would, and even without a
//! sandbox it runs no program that the repository names. It needs `sh`, and git 2.32 or later.
//!
//! ```no_run
//! use tollrun_checkout::Checkouts;
//! use tollrun_policy::{Policy, Tier};
//! use tollrun_spawn::ProcessGroupSpawner;
//!
//! # async fn example() -> Result<(), tollrun_checkout::CheckoutError> {
//! let (spawner, policy) = (ProcessGroupSpawner::new(), Policy::default().with_tier(Tier::None));
//! let stage = Checkouts::new("/var/tmp/checkouts").stage()?;
//! let tree = stage.check_out(&spawner, &policy, "/srv/project".as_ref(), "main").await?;
//! println!("{} is in {}", tree.checkout.commit, tree.workspace.display());
//! stage.remove().await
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
