//! Checksums of a run's output and of its side artifacts.
//!
//! A query reads only a few blocks of a large output, so each block of 1 MiB has its own CRC-32.
//! The CRCs of the whole blocks are in a side artifact: [`HEADER`], then little-endian `u32`s.
//! Output of less than one block has no such artifact. The remaining CRCs are in the run's record,
//! as a [`Checksum`].

use std::fmt;
use std::mem;
use std::str::FromStr;

use bytes::Bytes;
use crc32fast::Hasher;
use tollrun_spool::{InvalidKey, SpoolKey};

use crate::ArtifactError;

pub(crate) const HEADER: &[u8] = b"tollrun-checksums 1\n";
pub(crate) const BLOCK_BYTES: usize = 1 << 20;

pub(crate) fn key_beside(output: &SpoolKey) -> Result<SpoolKey, InvalidKey> {
    format!("{output}.checksums").parse()
}

/// The CRC-32 of each part. A part that does not exist counts as empty, and so has a CRC of 0.
///
/// As text, it is the version `1:` followed by each CRC as eight hexadecimal digits.
#[derive(Clone, Copy)]
pub(crate) struct Checksum {
    /// The output after its last whole block.
    pub(crate) last_block: u32,
    pub(crate) block_checksums: u32,
    pub(crate) index: u32,
    pub(crate) stream_map: u32,
}

/// Computes the checksums while a writer stores the output.
#[derive(Default)]
pub(crate) struct Checksummer {
    block: Hasher,
    bytes_in_block: usize,
    whole_blocks: Vec<u8>,
    pub(crate) index: Hasher,
    pub(crate) stream_map: Hasher,
}

impl Checksummer {
    pub(crate) fn update_output(&mut self, mut bytes: &[u8]) {
        while let Some(end_of_block) = bytes.split_off(..BLOCK_BYTES - self.bytes_in_block) {
            self.block.update(end_of_block);
            self.whole_blocks.extend(mem::take(&mut self.block).finalize().to_le_bytes());
            self.bytes_in_block = 0;
        }
        self.block.update(bytes);
        self.bytes_in_block += bytes.len();
    }

    /// The side artifact's content, if there is to be one.
    pub(crate) fn side_artifact(&self) -> Option<Bytes> {
        (!self.whole_blocks.is_empty()).then(|| [HEADER, &self.whole_blocks].concat().into())
    }

    pub(crate) fn checksum(&self) -> Checksum {
        Checksum {
            last_block: self.block.clone().finalize(),
            block_checksums: crc32fast::hash(&self.side_artifact().unwrap_or_default()),
            index: self.index.clone().finalize(),
            stream_map: self.stream_map.clone().finalize(),
        }
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { last_block, block_checksums, index, stream_map } = self;
        write!(f, "1:{last_block:08x}{block_checksums:08x}{index:08x}{stream_map:08x}")
    }
}

impl FromStr for Checksum {
    type Err = ArtifactError;

    fn from_str(text: &str) -> Result<Self, ArtifactError> {
        let part = |nth: usize| {
            let digits = text.strip_prefix("1:").and_then(|it| it.get(8 * nth..8 * nth + 8));
            let number = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
            number.ok_or(ArtifactError::UnknownChecksum)
        };
        Ok(Self {
            last_block: part(0)?,
            block_checksums: part(1)?,
            index: part(2)?,
            stream_map: part(3)?,
        })
    }
}
