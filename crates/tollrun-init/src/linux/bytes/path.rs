//! What `std::path` does, for absolute paths that have no `.`, no `..` and no doubled or last slash.

use core::iter;

/// The path itself and each directory above it, from the nearest. The root is left out.
pub fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::successors(Some(path), |path| parent(path).filter(|parent| *parent != b"/"))
}

/// The directory that holds `path`. The root has none.
pub(crate) fn parent(path: &[u8]) -> Option<&[u8]> {
    let slash = last_slash(path).filter(|_| path != b"/")?;
    path.get(..slash.max(1))
}

pub(crate) fn file_name(path: &[u8]) -> Option<&[u8]> {
    path.get(last_slash(path)?..)?.strip_prefix(b"/")
}

pub(crate) fn last_slash(path: &[u8]) -> Option<usize> {
    path.iter().rposition(|&byte| byte == b'/')
}

/// The names between the slashes.
pub(crate) fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// Whether `path` lies strictly below `directory`.
pub(crate) fn is_below(path: &[u8], directory: &[u8]) -> bool {
    let directory = directory.strip_suffix(b"/").unwrap_or(directory);
    matches!(path.strip_prefix(directory), Some([b'/', _, ..]))
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use super::*;

    fn bytes(path: &Path) -> &[u8] {
        path.as_os_str().as_bytes()
    }

    #[test]
    fn each_answer_is_that_of_std() {
        let paths = ["/", "/a", "/a.b", "/a/b", "/a/b/c", "/ab"];
        for one in paths.map(Path::new) {
            assert_eq!(parent(bytes(one)), one.parent().map(bytes));
            assert_eq!(file_name(bytes(one)), Some(one.file_name().unwrap_or_default().as_bytes()));
            for other in paths.map(Path::new) {
                let expected = one != other && one.starts_with(other);
                assert_eq!(is_below(bytes(one), bytes(other)), expected, "{one:?} {other:?}");
            }
        }
    }
}
