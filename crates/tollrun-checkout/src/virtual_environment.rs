//! Points the copy of a Python virtual environment at the checkout.
//!
//! Its scripts name its interpreter by an absolute path, and its editable installs name the project's
//! sources so. Left as they are, they would run the work tree's code.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A larger file in `bin` is a program, and no script.
const LONGEST_SCRIPT: u64 = 1 << 20;

/// Replaces the path `from` by `to`, if `directory` is a virtual environment. No link is followed.
pub(crate) fn relocate(directory: &Path, from: &Path, to: &Path) -> io::Result<()> {
    if !directory.join("pyvenv.cfg").is_file() {
        return Ok(());
    }
    let packages = entries(&directory.join("lib")).flat_map(|python| {
        let is_plain = python.symlink_metadata().is_ok_and(|it| it.is_dir());
        entries(&python.join("site-packages")).filter(move |_| is_plain)
    });
    let pointers = packages.filter(|file| {
        file.extension().is_some_and(|it| it == "pth" || it == "egg-link")
            || file.file_name().is_some_and(|name| name.as_bytes().starts_with(b"__editable__"))
    });
    for file in entries(&directory.join("bin")).chain(pointers) {
        let metadata = file.symlink_metadata()?;
        if metadata.is_file() && metadata.len() <= LONGEST_SCRIPT {
            let content = fs::read(&file)?;
            let moved = replaced(&content, from.as_os_str().as_bytes(), to.as_os_str().as_bytes());
            if moved != content && !content.contains(&0) {
                // The file may be read-only.
                fs::remove_file(&file)?;
                fs::write(&file, moved)?;
                fs::set_permissions(&file, metadata.permissions())?;
            }
        }
    }
    Ok(())
}

/// A link to a directory has none.
fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = (!directory.is_symlink()).then(|| fs::read_dir(directory).ok()).flatten();
    let paths: Vec<PathBuf> = listing.into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.into_iter()
}

/// `/a/b` is replaced in `/a/b/c`, but not in `/a/b2` or in `/x/a/b`.
fn replaced(content: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let is_in_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let (mut moved, mut rest) = (Vec::new(), content);
    while let Some((&byte, after_one)) = rest.split_first() {
        match rest.strip_prefix(from) {
            Some(after)
                if !after.first().is_some_and(is_in_a_name)
                    && !moved.last().is_some_and(is_in_a_name) =>
            {
                moved.extend(to);
                rest = after;
            }
            _ => {
                moved.push(byte);
                rest = after_one;
            }
        }
    }
    moved
}
