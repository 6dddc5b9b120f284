//! Takes a command's output from its spawner: scrubbed, and up to the limit.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::sync::Arc;

use futures_util::StreamExt;
use tollrun_completion::Stream;
use tollrun_scrub::{Scrubber, Secrets};
use tollrun_spawn::{Chunk, Output};

use super::cause::Cause;
use super::control::{Control, TreeState};
use crate::config::Config;
use crate::plugins::containment;

const WHO: &str = "reading the command's output";

/// How far a command that is ending may run ahead of a slow store or reader.
const MOST_AHEAD_WHILE_ENDING: usize = 16 << 20;
/// What a queued chunk takes beyond its bytes, roughly.
const CHUNK_OVERHEAD: usize = 128;

pub(crate) struct OutputReader {
    config: Arc<Config>,
    control: Arc<Control>,
    /// This is `None` once the output has ended.
    output: Option<Output>,
    /// There is one for each stream, until the output has ended.
    scrubbers: Vec<(Stream, Scrubber)>,
    limit: u64,
    taken: u64,
    ahead: VecDeque<Chunk>,
    bytes_ahead: usize,
}

impl OutputReader {
    pub(crate) fn new(
        config: Arc<Config>,
        control: Arc<Control>,
        output: Output,
        secrets: &Secrets,
        limit: u64,
    ) -> Self {
        let scrubbers = [Stream::Stdout, Stream::Stderr].map(|it| (it, secrets.scrubber())).into();
        let ahead = VecDeque::new();
        Self {
            config,
            control,
            output: Some(output),
            scrubbers,
            limit,
            taken: 0,
            ahead,
            bytes_ahead: 0,
        }
    }

    /// The next chunk, which is never empty.
    pub(crate) async fn next(&mut self) -> Option<Chunk> {
        while self.ahead.is_empty() && self.output.is_some() {
            self.read().await;
        }
        self.ahead.pop_front().inspect(|chunk| self.bytes_ahead -= weight(chunk))
    }

    /// Gets the next chunk ready while the last one is being passed on.
    ///
    /// Once the command is ending, it reads much further ahead. The grace after SIGTERM and a
    /// leftover's time to flush are fixed, so the command must not spend them waiting for the store.
    pub(crate) async fn read_ahead<Never>(&mut self) -> Never {
        while self.ahead.is_empty() && self.output.is_some() {
            self.read().await;
        }
        self.control.reaches(TreeState::Ending).await;
        while self.bytes_ahead < MOST_AHEAD_WHILE_ENDING && self.output.is_some() {
            self.read().await;
        }
        pending().await
    }

    async fn read(&mut self) {
        tokio::task::consume_budget().await;
        let Some(mut chunk) = self.receive().await else {
            self.output = None;
            for (stream, scrubber) in std::mem::take(&mut self.scrubbers) {
                self.queue(Chunk::new(stream, scrubber.finish()));
            }
            return;
        };
        if let Some((_, scrubber)) = self.scrubbers.iter_mut().find(|it| it.0 == chunk.stream) {
            chunk.bytes = scrubber.push(chunk.bytes);
        }
        self.queue(chunk);
    }

    /// The limit comes after the scrubbing, so that it never leaves half of a secret.
    fn queue(&mut self, mut chunk: Chunk) {
        self.cut_to_limit(&mut chunk);
        if !chunk.bytes.is_empty() {
            self.taken += chunk.bytes.len() as u64;
            self.control.gauge.set_taken(self.taken);
            self.bytes_ahead += weight(&chunk);
            self.ahead.push_back(chunk);
        }
    }

    async fn receive(&mut self) -> Option<Chunk> {
        let overdue = async {
            self.control.reaches(TreeState::Gone).await;
            tokio::time::sleep(self.config.plugin_timeout).await;
        };
        let (output, gauge) = (self.output.as_mut()?, &self.control.gauge);
        let next = poll_fn(|context| {
            gauge.set_reading(true);
            let polled = output.poll_next_unpin(context);
            gauge.set_reading(polled.is_ready());
            polled
        });
        let failure = tokio::select! {
            biased;
            next = containment::unwinding(WHO, next) => match next {
                Ok(None) => return None,
                Ok(Some(Ok(chunk))) => return Some(chunk),
                Ok(Some(Err(error))) => containment::failure(WHO, error),
                Err(panic) => panic,
            },
            () = overdue => containment::no_answer(WHO, self.config.plugin_timeout),
        };
        self.control.stop(Cause::Failed(failure));
        None
    }

    /// Reading goes on past the limit, so that a full pipe cannot keep the command from exiting.
    fn cut_to_limit(&mut self, chunk: &mut Chunk) {
        let room = usize::try_from(self.limit - self.taken).unwrap_or(usize::MAX);
        if chunk.bytes.len() <= room {
            return;
        }
        chunk.bytes.truncate(room);
        let reason = format!(
            "the output went past limits.output ({} bytes), and the rest was dropped; write it to \
             a file, or raise the limit",
            self.limit
        );
        self.control.stop(Cause::OverLimit(reason.into()));
        if self.control.tree_state() == TreeState::Gone {
            self.output = None;
        }
    }
}

fn weight(chunk: &Chunk) -> usize {
    chunk.bytes.len() + CHUNK_OVERHEAD
}
