//! The terminal of the person who runs tollrun.

use std::io::{self, IsTerminal};

use rustix::termios::{self, OptionalActions, Termios};
use tollrun::TerminalSize;

/// While this exists, every key goes to tollrun as it is typed, Ctrl-C too.
pub(crate) struct RawMode {
    earlier: Termios,
}

/// Whether input and output are both a terminal, on which this process is in the foreground.
pub(crate) fn has_a_person() -> bool {
    io::stdout().is_terminal() && nix::unistd::tcgetpgrp(io::stdin()) == Ok(nix::unistd::getpgrp())
}

/// A terminal that does not know its size reports zeros.
pub(crate) fn size() -> Option<TerminalSize> {
    let window = termios::tcgetwinsize(io::stdout()).ok().filter(|it| it.ws_col > 0)?;
    Some(TerminalSize::nearest(window.ws_col, window.ws_row))
}

impl RawMode {
    pub(crate) fn enter() -> io::Result<Self> {
        let earlier = termios::tcgetattr(io::stdin())?;
        let mut raw = earlier.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { earlier })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // This fails only if the terminal has gone.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.earlier);
    }
}
