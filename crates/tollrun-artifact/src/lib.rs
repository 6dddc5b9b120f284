//! A command's stored output, over any [`SpoolStore`].
//!
//! An [`ArtifactWriter`] stores the bytes as they came, and an [`ArtifactReader`] gives them back
//! exactly. An [`Artifact`] answers a [`Query`] about them as plain text, without loading them:
//! whole, as an [`Answer`], or within a budget, as an [`Excerpt`]. A [`Narrator`] tells a model what
//! a run did. A [`Summary`] follows output as it passes, for its counts and its tail. Read
//! through [`verified`], damaged output is an error and never a wrong answer.
//!
//! ```
//! use std::sync::Arc;
//! use tollrun_artifact::{Artifact, ArtifactWriter, Query, Search};
//! use tollrun_completion::Stream;
//! use tollrun_spool::MemoryStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Arc::new(MemoryStore::new());
//! let mut writer = ArtifactWriter::create(store.clone(), "build".parse()?, false).await?;
//! writer.append(Stream::Stdout, " 10%\rdone\n\x1b[31merror\x1b[0m: no main\n".into()).await?;
//!
//! let mut output = Artifact::open(store, "build", None).await?;
//! assert_eq!(output.excerpt(&Query::Head(1), 1000).await?.text, "done\n");
//! let errors = Query::Grep(Search::regex("^error:"));
//! assert_eq!(output.excerpt(&errors, 1000).await?.text, "2:error: no main\n");
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

// The modules, from the bottom up:
// - Plain text: `text`, `render`, `summary`.
// - The stored formats: `index`, `stream_map`, `checksum`.
// - Exact bytes: `writer`, `reader`, `verified`, and `blocks` for random access.
// - Queries: `query`, `line`, `finder`, `grep`, `answer`, `artifact`, `excerpt`, `narration`, `expectation`.
mod answer;
mod artifact;
mod blocks;
mod checksum;
mod error;
mod excerpt;
mod expectation;
mod finder;
mod grep;
mod index;
mod line;
#[cfg(test)]
mod model_tests;
mod narration;
mod query;
mod reader;
mod render;
mod stream_map;
mod summary;
mod text;
mod verified;
mod writer;

pub use answer::Answer;
pub use artifact::Artifact;
pub use bytes::Bytes;
pub use error::ArtifactError;
pub use excerpt::Excerpt;
pub use expectation::Expectation;
pub use narration::Narrator;
pub use query::{Query, Search};
pub use reader::ArtifactReader;
pub use summary::Summary;
pub use tollrun_completion::{Status, Stream};
pub use tollrun_spool::{InvalidKey, SpoolError, SpoolKey, SpoolStore};
pub use verified::verified;
pub use writer::{ArtifactWriter, delete};
