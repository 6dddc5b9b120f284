//! The command's variables, which the layout reads and adds to.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

pub(super) type Variables = BTreeMap<OsString, OsString>;

/// The variable's value, if that is an absolute path.
pub(super) fn path_in<'a>(variables: &'a Variables, name: &str) -> Option<&'a Path> {
    variables.get(OsStr::new(name)).map(Path::new).filter(|path| path.is_absolute())
}
