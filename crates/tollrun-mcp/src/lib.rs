//! Shell tools for a model: `run_shell_command`, and more to follow a run, type into it, read its
//! output, list and undo its changes, and end a session.
//!
//! [`Tools`] has their [`Definition`]s, for any model's API, and answers each call with a capped
//! [`Reply`]. With the feature `server`, which is on by default, `serve_stdio` offers them over MCP.
//!
//! ```
//! # use tollrun::{CommandRules, Policy, Tier};
//! use tollrun_mcp::Tools;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! # let (state, policy) = (tempfile::tempdir()?, Policy::default().with_tier(Tier::None));
//! let runner = tollrun::builder_in(&state, CommandRules).policy(policy).build();
//! let arguments = serde_json::json!({"command": "echo hello"});
//! let reply = Tools::new(&runner).call("run_shell_command", &arguments).await;
//! assert!(!reply.is_error && reply.text.ends_with("hello\n"));
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod access;
mod arguments;
mod catalog;
mod changes;
mod describing;
mod granted;
mod listing;
mod notices;
mod reading;
mod reply;
mod request;
mod running;
mod sandbox;
#[cfg(feature = "server")]
mod server;
mod shown;
mod tools;
mod waiting;

pub use catalog::Definition;
pub use reply::Reply;
pub use serde_json::Value;
#[cfg(feature = "server")]
pub use server::{Client, InvalidClient, serve_stdio, serve_stdio_to};
pub use tollrun::session::Sessions;
pub use tollrun::{PluginError, Policy, Runner, Secret, SessionName};
pub use tools::Tools;
