//! Writes the completion to the file that `--json-file` names.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

/// Names for descriptors that the caller opened. What is behind them is not ours to empty.
const CALLERS_STREAMS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// The file that `--json-file` names.
///
/// It is opened and emptied before the run, so that a bad path runs nothing and an older
/// completion is never taken for this one.
pub(crate) struct JsonFile {
    given: PathBuf,
    /// Where it is, without links, if it is a regular file of our own.
    real_path: Option<PathBuf>,
    file: File,
}

impl JsonFile {
    pub(crate) fn create(path: &Path) -> anyhow::Result<Self> {
        let open = || -> io::Result<(File, Option<PathBuf>)> {
            if is_a_callers_stream(path) {
                return Ok((File::options().append(true).open(path)?, None));
            }
            let file = File::create(path)?;
            let real_path = file.metadata()?.is_file().then(|| path.canonicalize()).transpose()?;
            Ok((file, real_path))
        };
        let (file, real_path) = open().with_context(|| cannot_write(path))?;
        Ok(Self { given: path.to_owned(), real_path, file })
    }

    pub(crate) fn is_the_callers_stream(&self) -> bool {
        is_a_callers_stream(&self.given)
    }

    pub(crate) fn write(self, json: &str) -> anyhow::Result<()> {
        let file = match &self.real_path {
            Some(real_path) => empty_or_recreate(self.file, real_path),
            None => Ok(self.file),
        };
        file.and_then(|mut file| file.write_all(json.as_bytes())).context(cannot_write(&self.given))
    }
}

fn is_a_callers_stream(path: &Path) -> bool {
    CALLERS_STREAMS.iter().any(|stream| path.starts_with(stream))
}

/// Returns an empty file at `real_path`. The command may have written to the one that was opened
/// before the run, removed it (as `git clean` does), or replaced it.
fn empty_or_recreate(file: File, real_path: &Path) -> io::Result<File> {
    let ours = file.metadata()?;
    if fs::metadata(real_path)
        .is_ok_and(|there| (there.dev(), there.ino()) == (ours.dev(), ours.ino()))
    {
        return file.set_len(0).map(|()| file);
    }
    // A link would let the command aim our write at a place that it cannot write itself.
    if let Some(link) = real_path.ancestors().skip(1).find(|directory| directory.is_symlink()) {
        return Err(io::Error::other(format!("the command replaced {link:?} with a link")));
    }
    real_path.parent().map(fs::create_dir_all).transpose()?;
    // If the removal fails, `create_new` reports that something is in the way. It never follows a
    // link.
    let _ = fs::remove_file(real_path);
    File::create_new(real_path)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the completion to {path:?} (--json-file)")
}
