//! Passes a command's output on to the store, the summary and the live reader.

use std::sync::Arc;

use tollrun_artifact::{ArtifactWriter, Summary};
use tollrun_completion::Reason;
use tollrun_spawn::Chunk;

use crate::builder::Setup;
use crate::cause::Cause;
use crate::contain;
use crate::control::{Control, Stage};
use crate::live::LiveSender;
use crate::reading::Reading;

pub(crate) const STORE: &str = "the output store";

pub(crate) struct Spooling {
    pub(crate) setup: Arc<Setup>,
    pub(crate) control: Arc<Control>,
    pub(crate) writer: ArtifactWriter,
    pub(crate) live: Option<LiveSender>,
    pub(crate) summary: Summary,
}

impl Spooling {
    /// Reads to the end whatever goes wrong, so that a command that is being stopped can still
    /// write its way out. Also gives the output's checksum, if all of it was stored.
    pub(crate) async fn run(mut self, mut reading: Reading) -> (Summary, Option<String>) {
        let mut storing = true;
        while let Some(chunk) = reading.next().await {
            let pass_on = async {
                storing = storing && self.store(&chunk).await;
                self.summary.push(&chunk.bytes);
                if let Some(live) = &self.live {
                    live.send(chunk, self.control.reaches(Stage::Gone)).await;
                }
            };
            tokio::select! {
                biased;
                () = pass_on => {}
                never = reading.read_ahead() => never,
            }
        }
        if let Err(reason) = finish(&mut self.writer, &self.setup).await
            && storing
        {
            storing = false;
            self.control.stop(Cause::Failed(reason));
        }
        (self.summary, storing.then(|| self.writer.checksum()))
    }

    async fn store(&mut self, chunk: &Chunk) -> bool {
        let append = self.writer.append(chunk.stream, chunk.bytes.clone());
        let Err(reason) = contain::call(STORE, &self.setup, append).await else {
            return true;
        };
        let stored = self.summary.bytes();
        self.control.stop(Cause::Failed(format!("after {stored} bytes, {reason}").into()));
        false
    }
}

pub(crate) async fn finish(writer: &mut ArtifactWriter, setup: &Setup) -> Result<(), Reason> {
    contain::call(STORE, setup, writer.finish()).await
}
