//! The stored form of a finished recording: the format `tollrun-changes`, version 1.
//!
//! It has a line of JSON for its [`Header`], one for each [`Entry`] and one for its [`Footer`]. The last line is
//! the CRC-32 of all before it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::content::{NotKept, make_directory};
use crate::git_index::is_in_a_git_directory;
use crate::node::{Inode, Node, Time};
use crate::scope::Scope;
use crate::stored_path::{self, StoredPath};

const NAME: &str = "manifest";
const FORMAT: &str = "tollrun-changes";
const VERSION: u32 = 1;

#[derive(Debug)]
pub(crate) struct Manifest {
    pub(crate) header: Header,
    /// They are sorted by path, so a directory comes before what it holds.
    pub(crate) entries: Vec<Entry>,
    pub(crate) footer: Footer,
}

#[derive(Deserialize)]
struct Format {
    format: String,
    version: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    format: String,
    version: u32,
    pub(crate) scope: Scope,
    pub(crate) started: Time,
    /// The run changed nothing after this.
    pub(crate) ended: Time,
    /// When the paths were looked at again. After a crash, that is long after the end.
    pub(crate) examined: Time,
}

/// One path at which the run has made a difference.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(with = "stored_path")]
    pub(crate) path: PathBuf,
    pub(crate) before: Node,
    pub(crate) after: Node,
    /// If it is git's index, this is a checksum of what was staged afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) staged: Option<u32>,
    /// If its name or content holds a secret, this is its name without that. No diff shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) concealed: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Footer {
    pub(crate) skipped: Vec<StoredPath>,
    /// Those of `skipped` whose names may hold a secret, sorted by path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) concealed_trees: Vec<ConcealedTree>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) moved_trees: Vec<MovedTree>,
    /// Why a change may be missing.
    pub(crate) gap: Option<String>,
    /// Why the first file that lacks its old content does.
    pub(crate) not_kept: Option<NotKept>,
    /// Whether it was finished after its host had died.
    pub(crate) is_recovered: bool,
}

/// A skipped tree that was renamed, alone or with a directory above it. Moving it back needs no copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MovedTree {
    #[serde(with = "stored_path")]
    pub(crate) from: PathBuf,
    #[serde(with = "stored_path")]
    pub(crate) to: PathBuf,
    pub(crate) inode: Inode,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ConcealedTree {
    #[serde(with = "stored_path")]
    pub(crate) path: PathBuf,
    /// What is shown in its place.
    pub(crate) name: String,
}

impl Entry {
    /// Its path as it may be shown.
    pub(crate) fn name(&self, scope: &Scope) -> &Path {
        self.concealed.as_ref().map_or(scope.shown(&self.path), Path::new)
    }

    pub(crate) fn is_in_a_git_directory(&self, scope: &Scope) -> bool {
        is_in_a_git_directory(scope.shown(&self.path))
    }
}

impl Footer {
    /// A skipped tree's path as it may be shown.
    pub(crate) fn name_of<'a>(&'a self, tree: &'a Path, scope: &Scope) -> &'a Path {
        let index = self.concealed_trees.binary_search_by(|it| it.path.as_path().cmp(tree));
        index.map_or(scope.shown(tree), |it| Path::new(&self.concealed_trees[it].name))
    }
}

impl Header {
    pub(crate) fn new(scope: Scope, started: Time, ended: Time, examined: Time) -> Self {
        Self { format: FORMAT.into(), version: VERSION, scope, started, ended, examined }
    }

    /// Reads no more than this, and so cannot check it.
    pub(crate) fn read(directory: &Path) -> io::Result<Self> {
        let mut line = String::new();
        BufReader::new(File::open(directory.join(NAME))?).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Manifest {
    pub(crate) fn read(directory: &Path) -> io::Result<Self> {
        let text = fs::read(directory.join(NAME))?;
        let damaged = || io::Error::other("its manifest is damaged; nothing can be undone from it");
        let mut lines = text.split_inclusive(|&byte| byte == b'\n');
        let (first, last) = lines.next().zip(lines.next_back()).ok_or_else(damaged)?;
        let Format { format, version } = serde_json::from_slice(first).map_err(|_| damaged())?;
        if format == FORMAT && version > VERSION {
            return Err(io::Error::other(format!("it has version {version}; upgrade tollrun")));
        }
        if last != checksum_line(crc32fast::hash(&text[..text.len() - last.len()])).as_bytes() {
            return Err(damaged());
        }
        let footer = serde_json::from_slice(lines.next_back().ok_or_else(damaged)?)?;
        let mut entries: Vec<Entry> =
            lines.map(serde_json::from_slice).collect::<Result<_, _>>()?;
        entries.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(Self { header: serde_json::from_slice(first)?, entries, footer })
    }

    pub(crate) fn entry(&self, path: &Path) -> Option<&Entry> {
        let index = self.entries.binary_search_by(|entry| entry.path.as_path().cmp(path));
        self.entries.get(index.ok()?)
    }
}

/// Writes a manifest line by line, so that a large one is never in memory.
pub(crate) struct ManifestWriter {
    file: BufWriter<File>,
    checksum: crc32fast::Hasher,
    unfinished: PathBuf,
}

impl ManifestWriter {
    pub(crate) fn create(directory: &Path, header: &Header) -> io::Result<Self> {
        make_directory(directory)?;
        let unfinished = directory.join(NAME).with_extension("part");
        let file = BufWriter::with_capacity(64 << 10, File::create(&unfinished)?);
        let mut writer = Self { file, checksum: crc32fast::Hasher::new(), unfinished };
        writer.write(header).map(|()| writer)
    }

    pub(crate) fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        self.checksum.update(&line);
        self.file.write_all(&line)
    }

    pub(crate) fn finish(mut self, footer: &Footer) -> io::Result<()> {
        self.write(footer)?;
        self.file.write_all(checksum_line(self.checksum.finalize()).as_bytes())?;
        self.file.flush()?;
        fs::rename(&self.unfinished, self.unfinished.with_file_name(NAME))
    }
}

fn checksum_line(checksum: u32) -> String {
    format!("{checksum:08x}\n")
}
