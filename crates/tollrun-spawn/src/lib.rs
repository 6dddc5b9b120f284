//! Starts a command, stops its whole tree, and reports its real wait status.
//!
//! A [`Spawner`] turns a [`Launch`] into a [`Child`]. The child gives the [`Output`], a
//! [`Stopper`], and the [`Exit`](tollrun_completion::Exit); it also keeps the timing that all
//! spawners share: SIGTERM, a grace period, SIGKILL, and a moment for leftovers to flush. What
//! differs between spawners is behind [`ProcessTree`]. [`ProcessGroupSpawner`] is the one that
//! confines nothing.
//!
//! ```
//! use futures_util::TryStreamExt;
//! use tollrun_completion::Exit;
//! use tollrun_policy::{Policy, Tier};
//! use tollrun_request::Request;
//! use tollrun_spawn::{Chunk, Launch, ProcessGroupSpawner, Spawner};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let policy = Policy::default().with_tier(Tier::None);
//! let launch = Launch::new(Request::shell("echo hello; exit 3"), policy, ".");
//! let mut child = ProcessGroupSpawner::new().spawn(launch).await?;
//!
//! let output = child.take_output().try_collect::<Vec<Chunk>>();
//! let ending = async { (child.wait().await, child.finish().await) };
//! let (output, (exit, _report)) = tokio::join!(output, ending);
//! assert_eq!(exit?, Exit::Code(3));
//! assert_eq!(output?[0].bytes, "hello\n");
//! # Ok(())
//! # }
//! ```

mod child;
mod commons;
mod environment;
mod group;
#[doc(hidden)]
pub mod kit;
mod launch;
mod signal;
mod spawner;
mod tree;

pub use child::{Child, Chunk, Input, Output, Stopper};
pub use commons::Commons;
pub use environment::built_in_variables;
pub use group::ProcessGroupSpawner;
pub use launch::Launch;
pub use signal::signal_number;
pub use spawner::{LostRun, SpawnError, Spawner, TrimOptions, Trimmed};
pub use tree::{ProcessTree, Report};
