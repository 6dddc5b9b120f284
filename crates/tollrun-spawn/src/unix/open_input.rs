//! The two kinds of [`OpenInput`]: a pseudo-terminal, and a pipe.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Winsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tollrun_completion::TerminalSize;

use super::blocked::{Blocked, Foreground};
use super::inspect;
use crate::OpenInput;

/// While a terminal edits lines itself, the kernel drops what goes beyond this, without an error.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

/// The longest timeouts of a wait that is brief. After Escape, vim waits a second unless it is set up.
const BRIEF: Duration = Duration::from_millis(250);
const BRIEF_AFTER_ESCAPE: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// The host's two descriptors of a command's input.
#[derive(Debug)]
pub(super) struct Device {
    /// The pipe's end for writing, or the terminal's master.
    pub(super) writer: Arc<AsyncFd<OwnedFd>>,
    /// The command's side, which shows what is queued there.
    reader: OwnedFd,
    /// Where the command's side of a terminal can be opened.
    pub(super) terminal: Option<PathBuf>,
}

/// A [`Device`] whose command has started.
pub(super) struct Started {
    device: Arc<Device>,
    /// The process that all of the command's descend from.
    first: i32,
    /// Whether the last byte that was written is the Escape key's.
    ended_in_escape: AtomicBool,
}

impl Started {
    pub(super) fn new(device: Device, first: i32) -> Self {
        Self { device: device.into(), first, ended_in_escape: AtomicBool::new(false) }
    }
}

impl Device {
    /// It also gives the command's end.
    pub(super) fn pipe() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        let (writer, own) = (nonblocking(writer.into())?, reader.try_clone()?.into());
        Ok((Self { writer, reader: own, terminal: None }, reader.into()))
    }

    /// It also gives the command's end.
    pub(super) fn terminal(size: TerminalSize) -> io::Result<(Self, OwnedFd)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
        #[cfg(target_os = "linux")]
        let flags = flags | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))?;
        let path =
            PathBuf::from(OsString::from_vec(pty::ptsname(&master, Vec::new())?.into_bytes()));
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let open = |more: OFlags| rustix::fs::open(&path, flags | more, Mode::empty());
        let (reader, commands) = (open(OFlags::NONBLOCK)?, open(OFlags::empty())?);

        // With this, a backspace erases all the bytes of a character.
        let mut modes = termios::tcgetattr(&reader)?;
        modes.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&reader, OptionalActions::Now, &modes)?;
        termios::tcsetwinsize(&reader, window(size))?;
        Ok((Self { writer: nonblocking(master)?, reader, terminal: Some(path) }, commands))
    }

    /// The order matters. A process that has just taken its input is running again when it is looked at,
    /// and what it wrote before it blocked is seen last.
    fn look(&self, first: i32) -> Blocked {
        if is_readable(&self.reader) {
            return Blocked::No;
        }
        if self.terminal.is_none() {
            return inspect::is_blocked_on(first, self.reader.as_fd(), None);
        }
        let owners =
            termios::tcgetsid(&*self.writer).ok().zip(termios::tcgetpgrp(&*self.writer).ok());
        let foreground = owners.map(|(session, group)| Foreground {
            session: session.as_raw_pid(),
            group: group.as_raw_pid(),
        });
        let blocked = match inspect::is_blocked_on(first, self.reader.as_fd(), foreground) {
            Blocked::Unknown if self.has_a_blocked_reader() => Blocked::For(Duration::MAX),
            blocked => blocked,
        };
        if is_readable(&*self.writer) { Blocked::No } else { blocked }
    }

    /// This is for programs that `/proc` does not show, such as `sudo` and `ssh`. Linux lets one process at
    /// a time read a terminal, so a read of no bytes fails while another is in `read`.
    fn has_a_blocked_reader(&self) -> bool {
        // Two of these reads at once would take each other for the command.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        rustix::io::read(&self.reader, &mut [0_u8; 0]) == Err(Errno::AGAIN)
    }
}

#[async_trait]
impl OpenInput for Started {
    async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let write = |writer: &OwnedFd| Ok(rustix::io::write(writer, bytes)?);
        let count = self.device.writer.async_io(Interest::WRITABLE, write).await?;
        self.ended_in_escape.store(bytes[..count].ends_with(b"\x1b"), Relaxed);
        Ok(count)
    }

    /// Programs wait briefly for a terminal's answer, or after Escape for the rest of an arrow key, and then
    /// go on by themselves. So a brief wait counts only if there is still one when it has run out.
    async fn is_awaited(&self) -> bool {
        let longest_brief =
            if self.ended_in_escape.load(Relaxed) { BRIEF_AFTER_ESCAPE } else { BRIEF };
        let mut runs_out_at = None;
        loop {
            let (device, first, now) = (Arc::clone(&self.device), self.first, Instant::now());
            let Ok(Blocked::For(timeout)) = spawn_blocking(move || device.look(first)).await else {
                return false;
            };
            if timeout > longest_brief
                || now > *runs_out_at.get_or_insert(now + timeout + LOOK_AGAIN)
            {
                return true;
            }
            sleep(LOOK_AGAIN).await;
        }
    }

    fn has_unread(&self) -> bool {
        self.device.terminal.is_some() && is_readable(&self.device.reader)
    }

    fn line_ends(&self) -> Vec<u8> {
        let modes = termios::tcgetattr(&self.device.reader).ok();
        let Some(modes) = modes.filter(|it| it.local_modes.contains(LocalModes::ICANON)) else {
            return b"\r\n".into();
        };
        let (input, code) = (modes.input_modes, |index| modes.special_codes[index]);
        let ends = [
            (b'\n', !input.contains(InputModes::INLCR)),
            (b'\r', input.contains(InputModes::ICRNL) && !input.contains(InputModes::IGNCR)),
            (code(SpecialCodeIndex::VEOF), true),
            (code(SpecialCodeIndex::VKILL), true),
            (code(SpecialCodeIndex::VINTR), modes.local_modes.contains(LocalModes::ISIG)),
        ];
        // A zero stands for a key that is turned off.
        ends.into_iter().filter_map(|(byte, is_on)| (is_on && byte != 0).then_some(byte)).collect()
    }

    fn longest_line(&self) -> Option<usize> {
        let modes = termios::tcgetattr(&self.device.reader).ok()?;
        modes.local_modes.contains(LocalModes::ICANON).then_some(LONGEST_LINE)
    }

    fn resize(&self, size: TerminalSize) {
        // This fails only for a pipe, which has no size.
        let _ = termios::tcsetwinsize(&self.device.reader, window(size));
    }
}

#[expect(unsafe_code, reason = "tokio cannot know that the descriptor is owned")]
pub(super) fn nonblocking(descriptor: OwnedFd) -> io::Result<Arc<AsyncFd<OwnedFd>>> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    // SAFETY: it owns the descriptor, and behind the `Arc` nothing can replace that.
    Ok(Arc::new(unsafe { AsyncFd::register(descriptor) }?))
}

fn window(size: TerminalSize) -> Winsize {
    Winsize { ws_row: size.rows().get(), ws_col: size.columns().get(), ws_xpixel: 0, ws_ypixel: 0 }
}

/// Unlike `FIONREAD`, this also counts bytes that are still on their way through a terminal.
fn is_readable(descriptor: impl AsFd) -> bool {
    poll(&mut [PollFd::new(descriptor.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(0)
}
