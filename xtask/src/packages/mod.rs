//! The Python and Node packages: their tools, their checks, and what is shipped.

mod archive;
pub(crate) mod dist;
mod tools;
mod trial;
pub(crate) mod types;

pub(crate) use tools::check;
pub(crate) use trial::check_for_an_emulator;

/// Both are relative to the checkout.
const PYTHON: &str = "crates/tollrun-cli/python";
const NODE: &str = "crates/tollrun-cli/node";
