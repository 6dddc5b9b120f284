//! The command's variables, which the layout reads and adds to.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

pub(super) type Variables = BTreeMap<OsString, OsString>;

/// The variable's value, if that is an absolute path.
pub(super) fn path_in<'a>(variables: &'a Variables, name: &str) -> Option<&'a Path> {
    variables.get(OsStr::new(name)).map(Path::new).filter(|path| path.is_absolute())
}

/// These name places that programs only read.
pub(super) const SEARCH_PATHS: &[&str] = &[
    "PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "PKG_CONFIG_PATH",
    "PYTHONPATH",
    "NODE_PATH",
    "CLASSPATH",
    "RUBYLIB",
    "PERL5LIB",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
];
