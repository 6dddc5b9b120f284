//! `tollrun attach`, and the keyboard of `tollrun run --tty`: a person uses a run's terminal.

use anyhow::{Context, ensure};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tollrun::input::{Connection, Screen};
use tollrun::{LookupError, StoredOutput, Stream};

use crate::args::{RunChoice, StateArgs};
use crate::print::notes;
use crate::process::signals::Signals;
use crate::process::terminal::{self, RawMode};
use crate::process::{exit_status, stdio};

/// Ctrl-], which is how telnet is left too.
const LEAVE: u8 = 0x1d;

/// How the keyboard is passed on.
#[derive(Clone, Copy)]
pub(crate) struct Keyboard {
    /// A key that is not passed on, and ends this instead.
    pub(crate) leave_key: Option<u8>,
    /// Whether the run's terminal takes the size of the person's window.
    pub(crate) follows_the_window: bool,
}

pub(crate) async fn run(state: &StateArgs, run: &RunChoice) -> anyhow::Result<u8> {
    let (runner, id) = run.find(state).await?;
    let mut connection = runner.connect(&id).await?;
    ensure!(terminal::has_a_person(), "attach needs a terminal; a program can use `tollrun send`");
    connection.attach().await.map_err(LookupError::from)?;
    let mut signals = Signals::catch().context("cannot catch signals")?;
    let (mut screen, rest) = runner.screen(&id).await?;

    let raw_mode = RawMode::enter().context("cannot set up the terminal")?;
    let keyboard = Keyboard { leave_key: Some(LEAVE), follows_the_window: true };
    let left_with = tokio::select! {
        shown = show(&mut screen, rest) => shown.map(|()| None),
        left = keyboard.pass_to(&mut connection) => left.map(|()| Some(0)),
        signal = signals.next() => Ok(Some(exit_status::signalled(signal as i32))),
    };
    drop((connection, raw_mode));
    stdio::print(screen.reset()).await?;

    let (note, status) = if let Some(status) = left_with? {
        (format!("\n{}", notes::line("the run goes on; `tollrun attach` comes back to it")), status)
    } else {
        let completion = runner.wait(&id).await?;
        (notes::about(&completion), exit_status::of(completion.outcome(), None))
    };
    // If stderr fails, there is nowhere to say so.
    drop(stdio::write(Stream::Stderr, note).await);
    Ok(status)
}

/// Returns when the run has settled.
async fn show(screen: &mut Screen, rest: StoredOutput) -> anyhow::Result<()> {
    stdio::print(screen.drawing()).await?;
    let mut rest = rest.following();
    while let Some(chunk) = rest.next_chunk().await? {
        screen.push(&chunk.bytes);
        stdio::print(chunk.bytes).await?;
    }
    Ok(())
}

impl Keyboard {
    /// Returns when the person has left.
    pub(crate) async fn pass_to(self, connection: &mut Connection) -> anyhow::Result<()> {
        let mut resized = signal(SignalKind::window_change()).context("cannot catch signals")?;
        let (mut keys, mut buffer, mut size) = (stdio::stdin(), [0; 4096], None);
        loop {
            // These two calls fail if the command has ended, which its output shows, or does not read. A
            // real terminal drops keys then too.
            if let Some(window) = terminal::size().filter(|_| self.follows_the_window)
                && size.replace(window) != Some(window)
            {
                drop(connection.resize(window).await);
            }
            let count = tokio::select! {
                count = keys.read(&mut buffer) => count.unwrap_or(0),
                Some(()) = resized.recv() => continue,
            };
            let typed = buffer[..count].split(|&key| Some(key) == self.leave_key).next();
            let typed = typed.unwrap_or_default();
            if !typed.is_empty() {
                drop(connection.type_in(typed).await);
            }
            if count == 0 || typed.len() < count {
                return Ok(());
            }
        }
    }
}
