//! A run's stored output, opened for queries.

use std::fmt;
use std::sync::Arc;

use tollrun_completion::Stream;
use tollrun_spool::SpoolStore;

use crate::blocks::Blocks;
use crate::index::BLOCK_BYTES;
use crate::render::start_of_partial_character;
use crate::{Answer, ArtifactError, Query};

const DEFAULT_WIDTH: usize = 2000;
const MAX_WIDTH: usize = 1_000_000;
/// About right for English and for code. Numbers, hashes and other scripts take more tokens.
const BYTES_PER_TOKEN: u64 = 4;

/// A run's output, to be queried as plain text without being loaded.
///
/// It is the output as it stood when it was opened. Open it again to see what a run has added.
pub struct Artifact {
    pub(crate) blocks: Blocks,
    pub(crate) width: usize,
    lines: u64,
}

impl Artifact {
    /// Opens the output that a completion's `artifactRef` names: all of it, or one `stream` of a
    /// split run, whose lines and bytes then count by themselves.
    ///
    /// # Errors
    /// The store does not have it or failed, or the run was not split.
    pub async fn open(
        store: Arc<dyn SpoolStore>,
        artifact_ref: &str,
        stream: Option<Stream>,
    ) -> Result<Self, ArtifactError> {
        Self::over(Blocks::open(store, artifact_ref.parse()?, stream, BLOCK_BYTES).await?).await
    }

    pub(crate) async fn over(mut blocks: Blocks) -> Result<Self, ArtifactError> {
        let end = blocks.end();
        let last = blocks.read(end.bytes.saturating_sub(1)..end.bytes).await?;
        let lines = end.line_feeds + u64::from(!last.is_empty() && last != "\n");
        Ok(Self { blocks, width: DEFAULT_WIDTH, lines })
    }

    /// Leaves out an incomplete last character. Use it for a run that is still writing, where the
    /// rest of that character is yet to come.
    ///
    /// # Errors
    /// The store failed.
    pub async fn unfinished(mut self) -> Result<Self, ArtifactError> {
        let end = self.bytes();
        let last = self.blocks.read(end.saturating_sub(3)..end).await?;
        self.blocks.hidden_end_bytes += (last.len() - start_of_partial_character(&last)) as u64;
        Ok(Self::over(self.blocks).await?.with_width(self.width))
    }

    /// Clips lines of more characters than this, instead of 2,000. It is at most 1,000,000.
    #[must_use]
    pub fn with_width(self, width: usize) -> Self {
        Self { width: width.min(MAX_WIDTH), ..self }
    }

    /// How many bytes it has.
    pub fn bytes(&self) -> u64 {
        self.blocks.end().bytes
    }

    /// How many lines it has. A last line without a line feed counts.
    pub fn lines(&self) -> u64 {
        self.lines
    }

    /// A rough guess at what reading all of it would cost a model: a token for four bytes.
    pub fn estimated_tokens(&self) -> u64 {
        self.bytes().div_ceil(BYTES_PER_TOKEN)
    }

    /// Starts on the whole answer to a query, however long that is.
    ///
    /// # Errors
    /// The store failed, or a pattern cannot be used.
    pub async fn answer(&mut self, query: &Query) -> Result<Answer<'_>, ArtifactError> {
        self.answer_at_width(query, self.width).await
    }

    pub(crate) async fn answer_at_width(
        &mut self,
        query: &Query,
        width: usize,
    ) -> Result<Answer<'_>, ArtifactError> {
        Answer::new(&mut self.blocks, self.lines, query, width).await
    }
}

impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Artifact").field("key", &self.blocks.key).finish_non_exhaustive()
    }
}
