//! The environment variables that a command gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tollrun_policy::Policy;
use tollrun_request::Request;

/// These say who the user is and where their tools are. They are whole names, because a pattern such
/// as `CARGO_*` would also pass tokens.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "ANDROID_HOME",
    "ASDF_DATA_DIR",
    "BUN_INSTALL",
    "CARGO_HOME",
    "CARGO_TARGET_DIR",
    "CONDA_PREFIX",
    "DEVELOPER_DIR",
    "DOTNET_ROOT",
    "GEM_HOME",
    "GEM_PATH",
    "GOCACHE",
    "GOMODCACHE",
    "GOPATH",
    "GOROOT",
    "GRADLE_USER_HOME",
    "JAVA_HOME",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "PKG_CONFIG_PATH",
    "PNPM_HOME",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RBENV_ROOT",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "SDKROOT",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];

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

/// The host's variables that every command gets. A last `*` stands for any ending.
pub fn built_in_variables() -> impl Iterator<Item = &'static str> {
    INHERITED.iter().copied()
}

/// Those of this process's variables that a command gets under `policy`.
pub fn inherited_variables(policy: &Policy) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| is_inherited(name, policy))
}

fn is_inherited(name: &OsStr, policy: &Policy) -> bool {
    let mut patterns = policy.inherited().chain(built_in_variables().map(|name| -> &str { name }));
    patterns.any(|pattern| matches(pattern, name))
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

fn matches(pattern: &str, name: &OsStr) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => name.as_encoded_bytes().starts_with(prefix.as_bytes()),
        None => name == pattern,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layer_overrides_the_one_before() {
        let policy = Policy::default().with_inherited("PAGER").with_inherited("MY_*");
        let request = Request::shell("").with_env("MY_B", "request");
        let names = "PATH LC_ALL EDITOR PAGER MY_A MY_B PWD CARGO_REGISTRY_TOKEN BASH_ENV PATHS";
        let inherited = names.split(' ').filter(|name| is_inherited(name.as_ref(), &policy));
        let host = inherited.map(|name| (name.into(), "host".into()));
        let variables = build(&request, Path::new("/ws"), host);

        let value = |name| variables.get(OsStr::new(name)).map_or("-", |v| v.to_str().unwrap());
        let values: Vec<_> = names.split(' ').map(value).collect();
        assert_eq!(values.join(" "), "host host false host host request /ws - - -");
    }
}
