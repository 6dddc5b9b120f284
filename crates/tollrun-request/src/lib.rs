//! What to run, with nothing about how it runs.
//!
//! A [`Request`] is a [`Command`] with its directory, variables, [`Secret`]s, input, [`Timeout`]
//! and id. It is a plain value: building one cannot fail, and whatever is wrong with it is reported
//! by the run's completion. It can be stored or sent with serde, without its secrets' values.
//!
//! ```
//! use std::time::Duration;
//! use tollrun_request::Request;
//!
//! let request = Request::argv(["cargo", "test"])
//!     .with_cwd("crates/parser")
//!     .with_env("RUST_LOG", "debug")
//!     .with_timeout(Duration::from_mins(15));
//! assert_eq!(request.cwd(), "crates/parser");
//! ```

#![forbid(unsafe_code)]

mod command;
mod request;
mod secret;
mod serialized;
mod text_or_bytes;
mod timeout;

pub use bytes::Bytes;
pub use command::Command;
pub use request::Request;
pub use secret::Secret;
pub use timeout::{InvalidTimeout, Timeout};
pub use tollrun_completion::{
    InvalidRunId, InvalidTerminalSize, RecordedCommand, RunId, TerminalSize,
};
