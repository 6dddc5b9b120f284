//! `tollrun attach`, and the keyboard of `tollrun run --tty`: a person uses a run's terminal.

use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tollrun::input::{Connection, Screen};
use tollrun::{LookupError, StoredOutput, Stream};

use crate::args::{RunChoice, StateArgs};
use crate::print::notes;
use crate::process::signals::Signals;
use crate::process::terminal::{self, RawMode};
use crate::process::{exit_status, stdio};

/// Ctrl-], which is how telnet is left too.
const LEAVE: u8 = 0x1d;
/// That is 4 MiB of pasted text at most.
const QUEUED_READS: usize = 1024;
/// How long the keys before the one that leaves get to arrive.
const LAST_KEYS_WITHIN: Duration = Duration::from_millis(200);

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
    stdio::print(screen.reset_sequence()).await?;

    let (note, status) = if let Some(status) = left_with? {
        (format!("\n{}", notes::line(&format!("the run {:?} goes on", id.as_str()))), status)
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
    stdio::print(screen.redraw_sequence()).await?;
    let mut rest = rest.following();
    while let Some(chunk) = rest.next_chunk().await? {
        screen.push(&chunk.bytes);
        stdio::print(chunk.bytes).await?;
    }
    Ok(())
}

impl Keyboard {
    /// Returns when the person has left. Keys are read even while the command takes none, so that leaving
    /// always works.
    pub(crate) async fn pass_to(self, connection: &mut Connection) -> anyhow::Result<()> {
        let (queue, queued) = mpsc::channel(QUEUED_READS);
        let read_until_leaving = async {
            self.read(queue).await;
            sleep(LAST_KEYS_WITHIN).await;
        };
        tokio::select! {
            () = read_until_leaving => Ok(()),
            written = self.write(queued, connection) => written,
        }
    }

    async fn read(self, queue: mpsc::Sender<Vec<u8>>) {
        let (mut keys, mut buffer) = (stdio::stdin(), [0; 4096]);
        while let Ok(count @ 1..) = keys.read(&mut buffer).await {
            let leaves_at = buffer[..count].iter().position(|&key| Some(key) == self.leave_key);
            // A real terminal also drops keys that nobody reads.
            drop(queue.try_send(buffer[..leaves_at.unwrap_or(count)].into()));
            if leaves_at.is_some() {
                return;
            }
        }
    }

    /// The calls here fail if the command has ended, which its output shows, or if it does not read.
    async fn write(
        self,
        mut queued: mpsc::Receiver<Vec<u8>>,
        connection: &mut Connection,
    ) -> anyhow::Result<()> {
        let mut resized = signal(SignalKind::window_change()).context("cannot catch signals")?;
        let mut size = None;
        loop {
            if let Some(window) = terminal::size().filter(|_| self.follows_the_window)
                && size.replace(window) != Some(window)
            {
                drop(connection.resize(window).await);
            }
            tokio::select! {
                keys = queued.recv() => match keys {
                    Some(keys) => drop(connection.type_in(&keys).await),
                    None => return Ok(()),
                },
                Some(()) = resized.recv() => {}
            }
        }
    }
}
