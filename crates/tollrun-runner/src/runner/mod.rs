//! The public methods. `start` defines [`Runner`], and `builder`, `lookup` and `maintenance` add methods
//! to it. `options` defines [`StartOptions`], `run_handle` defines [`Run`], and `session` [`Session`].

mod builder;
mod changes;
mod conditions;
mod interaction;
mod lookup;
mod maintenance;
mod options;
mod run_handle;
mod session;
mod start;

pub use builder::RunnerBuilder;
pub use conditions::{Condition, Waited};
pub use options::StartOptions;
pub use run_handle::{Canceller, Run};
pub use session::Session;
pub use start::Runner;
