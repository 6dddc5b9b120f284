//! The error for all reading and writing of artifacts.

use tollrun_spool::{InvalidKey, SpoolError, SpoolKey};

/// Why an artifact could not be written or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArtifactError {
    /// The store failed, or does not have the artifact.
    #[error(transparent)]
    Store(#[from] SpoolError),
    /// The text is not a completion's `artifactRef`.
    #[error(transparent)]
    InvalidRef(#[from] InvalidKey),
    /// One stream was asked for, but the two shared a pipe.
    #[error("this run's stdout and stderr were not kept apart; read both, or run it split")]
    NotSplit,
    /// The record of which bytes came from which stream cannot be used.
    #[error(
        "this run's stream map is damaged, or from a newer release; read both streams, or upgrade \
         tollrun"
    )]
    UnreadableStreamMap,
    /// The output no longer agrees with what was noted beside it.
    #[error("this run's output was changed after it was stored, so it can only be read whole")]
    Changed,
    /// The output is not as it was written.
    #[error(
        "the stored output {artifact} is damaged: {how}; the completion still has its tail, and \
         only a backup has the rest"
    )]
    #[non_exhaustive]
    Damaged {
        /// Its key.
        artifact: SpoolKey,
        /// What is wrong with it.
        how: String,
    },
    /// The text is not a completion's `outputChecksum`.
    #[error("this run's output has a checksum from a newer release; upgrade tollrun")]
    UnknownChecksum,
    /// A search's pattern cannot be used.
    #[error("the pattern cannot be used: {0}; correct it, or search for it as literal text")]
    BadPattern(String),
}
