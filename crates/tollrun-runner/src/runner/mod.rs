//! The public methods. [`Runner`] is defined in `handle`, and each other file adds the methods for one
//! job.

mod builder;
mod handle;
mod lookup;
mod maintenance;
mod options;
mod run;

pub use builder::RunnerBuilder;
pub use handle::Runner;
pub use options::StartOptions;
pub use run::{Canceller, Run};
