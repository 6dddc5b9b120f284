//! Reports the variables that could make an allowed program run something else, as `PATH` can.

use super::analysis::{Analysis, PartKind};
use super::known::Value;

/// Variables that change a program's output, but never what it loads or runs. A trailing `*`
/// matches any ending.
const HARMLESS: &[&str] = &[
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TERM",
    "COLUMNS",
    "LINES",
    "CI",
    "DEBUG",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR*",
    "RUST_LOG",
    "RUST_BACKTRACE",
    "RUST_TEST_THREADS",
    "CARGO_TERM_COLOR",
    "CARGO_INCREMENTAL",
    "NODE_ENV",
    "PYTHONUNBUFFERED",
    "PYTHONHASHSEED",
    "PYTHONDONTWRITEBYTECODE",
    "GOOS",
    "GOARCH",
    "CGO_ENABLED",
    "DEBIAN_FRONTEND",
    "GIT_AUTHOR_*",
    "GIT_COMMITTER_*",
];

impl Analysis {
    /// Notes a variable that a program will receive. Unless it is harmless, that is a part to
    /// judge.
    pub(super) fn export(&mut self, name: &str) {
        self.assignments.add(name, &Value::Unknown);
        self.pass_on(name);
    }

    fn pass_on(&mut self, name: &str) {
        let is_harmless = HARMLESS.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == *pattern,
        });
        if !is_harmless {
            self.add(
                &format!("{name}=…"),
                PartKind::Effect("sets a variable that may change what runs"),
            );
        }
    }

    /// Notes a plain shell assignment of any value.
    pub(super) fn assign(&mut self, name: &str) {
        self.assign_value(name, &Value::Unknown);
    }

    /// Notes a plain shell assignment. It reaches programs only if the variable is exported
    /// already, which is assumed for the kinds of name that exported variables have.
    pub(super) fn assign_value(&mut self, name: &str, value: &Value) {
        self.assignments.add(name, value);
        let is_upper = name.len() > 1 && name.contains(|it: char| it.is_ascii_uppercase());
        if is_upper || name.starts_with("npm_") || name.ends_with("_proxy") {
            self.pass_on(name);
        }
    }
}
