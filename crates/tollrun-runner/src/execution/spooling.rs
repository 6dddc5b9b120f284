//! Passes a command's output on to the store, the summary and the live reader.

use std::sync::Arc;

use tollrun_artifact::{ArtifactWriter, Summary};
use tollrun_spawn::Chunk;

use super::cause::Cause;
use super::control::{Control, TreeState};
use super::live::LiveSender;
use super::reading::OutputReader;
use crate::config::Config;
use crate::plugins::STORE;

pub(crate) struct Spooler {
    pub(crate) config: Arc<Config>,
    pub(crate) control: Arc<Control>,
    pub(crate) writer: ArtifactWriter,
    pub(crate) live: Option<LiveSender>,
    pub(crate) summary: Summary,
    pub(crate) syncs: bool,
}

impl Spooler {
    /// Reads to the end whatever goes wrong, so that a full pipe cannot keep the command from
    /// exiting. It gives the summary, and the output's checksum if all of that was stored.
    pub(crate) async fn run(mut self, mut reader: OutputReader) -> (Summary, Option<String>) {
        let mut storing = true;
        while let Some(chunk) = reader.next().await {
            let pass_on = async {
                storing = storing && self.store(&chunk).await;
                self.summary.push(&chunk.bytes);
                self.control.gauge.set_stored(self.summary.bytes());
                if let Some(live) = &self.live {
                    live.send(chunk, self.control.reaches(TreeState::Gone)).await;
                }
            };
            tokio::select! {
                biased;
                () = pass_on => {}
                never = reader.read_ahead() => never,
            }
        }
        let finish = async {
            if self.syncs {
                self.writer.finish().await
            } else {
                self.writer.finish_without_sync().await
            }
        };
        if let Err(reason) = self.config.call_plugin(STORE, finish).await
            && storing
        {
            storing = false;
            self.control.stop(Cause::Failed(reason));
        }
        (self.summary, storing.then(|| self.writer.checksum()))
    }

    async fn store(&mut self, chunk: &Chunk) -> bool {
        let append = self.writer.append(chunk.stream, chunk.bytes.clone());
        let Err(reason) = self.config.call_plugin(STORE, append).await else {
            return true;
        };
        let stored = self.summary.bytes();
        self.control.stop(Cause::Failed(format!("after {stored} bytes, {reason}").into()));
        false
    }
}
