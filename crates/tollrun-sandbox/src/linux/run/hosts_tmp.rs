//! Finds the files in the host's `/tmp` that a command has missed in its own, where its reads are not watched.
//!
//! A program that fails for a missing file names that in its output.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use tokio::sync::watch;
use tollrun_init::{Zone, Zones};
use tollrun_spawn::Output;

use crate::linux::layout::words;
use crate::linux::locking::lock;

/// The output is searched until it has named this many paths in `/tmp`. From then on, only its end is.
const MAX_MENTIONS: usize = 256;
const LAST_BYTES: usize = 4096;
/// A path is cut after this many bytes.
const MENTION_BYTES: usize = 256;
/// The output's reader may be slow, or may not have begun.
const WAIT_FOR_THE_OUTPUT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct MissedFiles {
    mentioned: Mutex<Vec<PathBuf>>,
    last_output: Mutex<Vec<u8>>,
    /// The output's stream holds a receiver of this, until it ends.
    reading: watch::Sender<()>,
    private_tmp: Mutex<Option<OwnedFd>>,
}

impl MissedFiles {
    pub(super) fn compare_with(&self, private_tmp: OwnedFd) {
        *lock(&self.private_tmp) = Some(private_tmp);
    }

    /// Gives the same output, and keeps what it says of `/tmp`.
    pub(super) fn listen_to(self: &Arc<Self>, output: Output) -> Output {
        let state = (output, Arc::clone(self), self.reading.subscribe());
        let chunks =
            futures_util::stream::unfold(state, |(mut output, missed, reading)| async move {
                let chunk = output.next().await?;
                if let Ok(chunk) = &chunk {
                    missed.keep(&chunk.bytes);
                }
                Some((chunk, (output, missed, reading)))
            });
        Box::pin(chunks.fuse())
    }

    fn keep(&self, bytes: &[u8]) {
        let mut mentioned = lock(&self.mentioned);
        let room = MAX_MENTIONS - mentioned.len();
        for start in memchr::memmem::find_iter(bytes, "/tmp/").take(room) {
            // The byte before it tells whether the path begins there.
            let around = start.saturating_sub(1)..bytes.len().min(start + MENTION_BYTES);
            mentioned.push(paths_in(&bytes[around]).into_iter().next().unwrap_or_default());
        }
        let mut kept = lock(&self.last_output);
        kept.extend_from_slice(&bytes[bytes.len().saturating_sub(LAST_BYTES)..]);
        let surplus = kept.len().saturating_sub(LAST_BYTES);
        kept.drain(..surplus);
    }

    pub(super) async fn wait_for_the_output(&self) {
        let _ = tokio::time::timeout(WAIT_FOR_THE_OUTPUT, self.reading.closed()).await;
    }

    /// The files that the output names, and that only the host has. It blocks.
    pub(super) fn find(&self, zones: &Zones) -> Vec<PathBuf> {
        let mentioned = lock(&self.mentioned).clone();
        let at_the_end = paths_in(&lock(&self.last_output));
        let is_missed = |path: &PathBuf| {
            zones.at(path.as_os_str().as_encoded_bytes()) == Zone::Private
                && self.is_missing_in_the_sandbox(path)
                && locate(CWD, path, ResolveFlags::empty()).is_ok()
        };
        mentioned.into_iter().chain(at_the_end).filter(is_missed).collect()
    }

    fn is_missing_in_the_sandbox(&self, path: &Path) -> bool {
        let open = |(tmp, path)| locate(tmp, path, ResolveFlags::NO_XDEV);
        let tmp = lock(&self.private_tmp);
        tmp.as_ref().zip(path.strip_prefix("/tmp").ok()).map(open).and_then(Result::err)
            == Some(Errno::NOENT)
    }

    /// It blocks, since the kernel may now free all that the command has left in there.
    pub(super) fn close_the_private_tmp(&self) {
        lock(&self.private_tmp).take();
    }
}

/// It follows no link, since one could lead into a hidden directory, and a note would then tell what is there.
fn locate(start: impl AsFd, path: &Path, resolve: ResolveFlags) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(start, path, flags, Mode::empty(), resolve | ResolveFlags::NO_SYMLINKS)
}

fn paths_in(output: &[u8]) -> Vec<PathBuf> {
    let text = String::from_utf8_lossy(output);
    words::temporary_files(words::of_text(&text).map(|word| word.trim_end_matches('.'))).collect()
}
