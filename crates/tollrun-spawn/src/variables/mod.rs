//! The environment variables that a command gets.

mod inherited;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_scrub::without_credentials;

pub use inherited::built_in_variables;
use inherited::{is_built_in, matches, may_hold_a_login};

/// These keep tools from waiting for a person.
const NON_INTERACTIVE: &[(&str, &str)] = &[
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Accepts a prepared message, so `git rebase --continue` works. Git refuses an empty one.
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_NO_INPUT", "1"),
    // Python holds back what it prints to a pipe, and that is lost if the run is stopped.
    ("PYTHONUNBUFFERED", "1"),
];

/// On a terminal, tools may ask, page and edit.
const ON_A_TERMINAL: &[(&str, &str)] = &[("TERM", "xterm-256color")];

const ALWAYS: &[(&str, &str)] = &[
    ("PATH", DEFAULT_PATH),
    // `git status` would otherwise try to write the index.
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("npm_config_update_notifier", "false"),
];

/// The variable that marks a run's processes.
pub(crate) const TAG: &str = "TOLLRUN_TAG";

/// This is used if the host has no `PATH` itself.
pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Those of this process's variables that a command gets under `policy`. Only one that the policy names
/// keeps a login that is in its value.
#[doc(hidden)]
pub fn inherited_variables(policy: &Policy) -> impl Iterator<Item = (OsString, OsString)> {
    inherit(std::env::vars_os(), policy)
}

fn inherit(
    hosts: impl Iterator<Item = (OsString, OsString)>,
    policy: &Policy,
) -> impl Iterator<Item = (OsString, OsString)> {
    hosts.filter_map(move |(name, value)| {
        let value = match name.to_str() {
            _ if policy.inherited().any(|pattern| matches(pattern, &name)) => value,
            _ if !is_built_in(&name) => return None,
            Some(name) if may_hold_a_login(name) => without_credentials(value.to_str()?).into(),
            _ => value,
        };
        Some((name, value))
    })
}

pub(crate) fn build(
    request: &Request,
    directory: &Path,
    inherited: impl Iterator<Item = (OsString, OsString)>,
) -> BTreeMap<OsString, OsString> {
    let fixed = if request.terminal().is_some() { ON_A_TERMINAL } else { NON_INTERACTIVE };
    let fixed = fixed.iter().chain(ALWAYS);
    let mut variables: BTreeMap<OsString, OsString> =
        fixed.map(|(name, value)| (name.into(), value.into())).collect();
    let is_withheld =
        |name: &OsStr| request.secrets().any(|it| it.is_withheld() && name == it.name());
    variables.extend(inherited.filter(|(name, _)| !is_withheld(name)));
    variables.insert("PWD".into(), directory.components().as_path().into());
    variables.extend(request.env().map(|(name, value)| (name.into(), value.into())));
    for secret in request.secrets().filter(|secret| !secret.is_file() && !secret.is_withheld()) {
        let value = secret.expose().map(|value| OsStr::from_bytes(value).to_owned());
        variables.extend(value.map(|value| (secret.name().into(), value)));
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layer_overrides_the_one_before() {
        let policy = Policy::default().with_inherited("PAGER").with_inherited("MY_*");
        let request = Request::shell("").with_env("MY_B", "request");
        let names = "PATH LC_ALL EDITOR PAGER MY_A MY_B PWD CARGO_REGISTRY_TOKEN BASH_ENV PATHS";
        let host = names.split(' ').map(|name| (name.into(), "host".into()));
        let variables = build(&request, Path::new("/ws"), inherit(host, &policy));

        let value = |name| variables.get(OsStr::new(name)).map_or("-", |v| v.to_str().unwrap());
        let values: Vec<_> = names.split(' ').map(value).collect();
        assert_eq!(values.join(" "), "host host false host host request /ws - - -");
    }
}
