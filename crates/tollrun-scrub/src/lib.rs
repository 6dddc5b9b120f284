//! Removes secrets from a stream of bytes.
//!
//! [`Secrets`] holds the values, and a [`Scrubber`] replaces each with `[secret:NAME]`, wherever the
//! stream is cut into pieces. It knows a value as it is, in base64, hex, percent-encoding and JSON,
//! and with a terminal's escape sequences inside it. That stops accidents. It does not stop a
//! program that means to leak.
//!
//! ```
//! use tollrun_scrub::Secrets;
//!
//! let secrets = Secrets::new([("TOKEN", "open sesame")])?;
//! assert_eq!(secrets.scrub("?t=open%20sesame"), "?t=[secret:TOKEN]");
//!
//! let mut scrubber = secrets.scrubber();
//! assert_eq!(scrubber.push("it is open ".into()), "it is ");
//! assert_eq!(scrubber.push("sesame!".into()), "[secret:TOKEN]!");
//! assert_eq!(scrubber.finish(), "");
//! # Ok::<(), tollrun_scrub::InvalidSecret>(())
//! ```
//!
//! Where the values are not known, [`without_credentials`] finds the usual ones by their shapes.

#![forbid(unsafe_code)]

// From the bottom up: `form` lists the ways in which a value can be written, and `matcher` tests one
// form at one offset. `prefilter` finds the few offsets that are worth testing. `table` holds all
// of that for a set of secrets, and `scrubber` applies it to a stream.
mod credentials;
mod form;
mod invisible;
mod matcher;
mod prefilter;
mod scrubber;
mod secrets;
mod table;

pub use bytes::Bytes;
pub use credentials::{is_secret_name, without_credentials};
pub use scrubber::Scrubber;
pub use secrets::{InvalidSecret, Secrets};
