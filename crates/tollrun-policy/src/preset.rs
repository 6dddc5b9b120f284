//! Named lists of the hosts that common services need.

use std::fmt;
use std::str::FromStr;

use crate::{Domain, PolicyError};

/// Each name, and what that service's clients connect to.
const PRESETS: &[(&str, &[&str])] = &[
    ("bitbucket", &["bitbucket.org", "api.bitbucket.org"]),
    ("cargo", &["crates.io", "index.crates.io", "static.crates.io"]),
    ("conda", &["conda.anaconda.org", "repo.anaconda.com"]),
    (
        "github",
        &[
            "github.com",
            "api.github.com",
            "codeload.github.com",
            "objects.githubusercontent.com",
            "raw.githubusercontent.com",
            "release-assets.githubusercontent.com",
        ],
    ),
    ("gitlab", &["gitlab.com"]),
    ("go", &["proxy.golang.org", "sum.golang.org"]),
    (
        "maven",
        &[
            "repo.maven.apache.org",
            "repo1.maven.org",
            "plugins.gradle.org",
            "plugins-artifacts.gradle.org",
        ],
    ),
    ("npm", &["registry.npmjs.org", "registry.yarnpkg.com"]),
    ("nuget", &["api.nuget.org", "globalcdn.nuget.org"]),
    ("pypi", &["pypi.org", "files.pythonhosted.org"]),
    ("rubygems", &["rubygems.org", "index.rubygems.org"]),
];

/// The hosts of a package registry or a git host, under a name such as `npm` or `github`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Preset {
    name: &'static str,
    hosts: &'static [&'static str],
}

impl Preset {
    /// Every preset.
    pub fn all() -> impl Iterator<Item = Self> {
        PRESETS.iter().map(|&(name, hosts)| Self { name, hosts })
    }

    /// The hosts that it allows, on the HTTPS port only. The list may change between releases, as
    /// the service does.
    pub fn domains(self) -> impl Iterator<Item = Domain> {
        self.hosts.iter().map(|&host| Domain { host: host.to_owned(), port: Some(443) })
    }
}

impl FromStr for Preset {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        Self::all().find(|preset| preset.name.eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            let names: Vec<&str> = PRESETS.iter().map(|(name, _)| *name).collect();
            PolicyError::new(format!("{text:?} is no preset; choose from {}", names.join(", ")))
        })
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}
