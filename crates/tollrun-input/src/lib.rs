//! Types into a running command from any process, and emulates its terminal.
//!
//! An [`Input`] is text and [`Key`]s to send. A [`Connection`], which a runner gives for a run's id, takes it to
//! the command in this process or in another, and tells the [`InputState`]. A [`Screen`] turns output into what
//! a person would see.
//!
//! ```
//! use tollrun_input::Screen;
//!
//! let mut screen = Screen::new("20x3".parse()?);
//! screen.push(b"one\r\ntwo\x1b[1;1HONE");
//! assert_eq!(screen.text(), "ONE\ntwo\n");
//! assert_eq!(screen.push(b"\x1b[6n"), b"\x1b[1;4R");
//! # Ok::<(), tollrun_input::InvalidTerminalSize>(())
//! ```

#![forbid(unsafe_code)]

// Each module uses only those above it in this list.
//
// key, input  are what is sent
// screen      emulates the terminal
// gauge       tells how far a run's output has come
// writing     gets bytes into the command whole
// run_input   is all that the host keeps for one command's input
// protocol    is what a sender and a host say to each other
// connection  is the sender's side
// inputs      finds a run's input, and listens for other processes
mod connection;
mod gauge;
mod input;
mod inputs;
mod key;
mod protocol;
mod run_input;
mod screen;
mod writing;

pub use connection::Connection;
#[doc(hidden)]
pub use gauge::OutputGauge;
pub use input::Input;
#[doc(hidden)]
pub use inputs::{Inputs, Listener, Serving};
pub use key::{Key, UnknownKey};
pub use run_input::InputState;
#[doc(hidden)]
pub use run_input::{Attached, RunInput};
pub use screen::Screen;
pub use tollrun_completion::{InvalidTerminalSize, Reason, TerminalSize};
#[doc(hidden)]
pub use tollrun_spawn::OpenInput;
