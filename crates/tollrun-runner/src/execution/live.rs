//! The channel that takes a run's output to its caller as it comes.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::{Stream, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tollrun_completion::Reason;
use tollrun_spawn::Chunk;

/// How many chunks a command may run ahead of its reader. A large chunk counts once for each
/// [`SHARE_BYTES`] in it.
const CHUNKS_AHEAD: u8 = 8;
const SHARE_BYTES: usize = 64 << 10;

type Queued = (Chunk, Option<OwnedSemaphorePermit>);

/// A run's output as it comes, from the first byte to the last.
///
/// A reader that falls behind slows the command, but delays neither a timeout nor a kill nor the
/// completion. Dropping it leaves the run as it is.
///
/// For a replayed run it comes from the store. If that has lost some, it ends early, short of the
/// completion's `output_bytes`, and [`failure`](Self::failure) says why.
#[derive(Debug)]
pub struct LiveOutput {
    queue: mpsc::UnboundedReceiver<Queued>,
    failure: Arc<OnceLock<Reason>>,
}

#[derive(Clone)]
pub(crate) struct LiveSender {
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    failure: Arc<OnceLock<Reason>>,
}

pub(crate) fn channel() -> (LiveSender, LiveOutput) {
    let (queue, receiver) = mpsc::unbounded_channel();
    let (room, failure) = (Arc::new(Semaphore::new(CHUNKS_AHEAD.into())), Arc::default());
    let output = LiveOutput { queue: receiver, failure: Arc::clone(&failure) };
    (LiveSender { queue, room, failure }, output)
}

impl LiveOutput {
    /// The next chunk, or `None` after the last. Dropping the future loses nothing.
    pub async fn next_chunk(&mut self) -> Option<Chunk> {
        self.next().await
    }

    /// After the last chunk of a replayed run: why the rest could not be read, if the store failed
    /// or is damaged. Output that retention has removed is no failure.
    pub fn failure(&self) -> Option<&Reason> {
        self.failure.get()
    }
}

impl Stream for LiveOutput {
    type Item = Chunk;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Chunk>> {
        self.queue.poll_recv(context).map(|queued| queued.map(|(chunk, _room)| chunk))
    }
}

impl LiveSender {
    pub(crate) fn note_failure(&self, reason: Reason) {
        tracing::warn!("{reason}");
        // The first failure is the one that ended the output.
        let _ = self.failure.set(reason);
    }

    /// Queues a chunk, and says whether the reader is still there. It waits for room only until
    /// `tree_gone`, because the output that can still come after that is bounded.
    pub(crate) async fn send(&self, chunk: Chunk, tree_gone: impl Future<Output = ()>) -> bool {
        let shares = u8::try_from(chunk.bytes.len().div_ceil(SHARE_BYTES))
            .unwrap_or(u8::MAX)
            .clamp(1, CHUNKS_AHEAD);
        let room = tokio::select! {
            biased;
            room = Arc::clone(&self.room).acquire_many_owned(shares.into()) => room.ok(),
            () = tree_gone => None,
        };
        self.queue.send((chunk, room)).is_ok()
    }
}
