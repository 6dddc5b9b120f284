//! The files that hold both settings and credentials. The command gets a copy without the credentials.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, io};

use tollrun_init::Zone;
use tollrun_settings::{Format, redact};
use tollrun_spawn::Launch;

use super::builder::{Rules, about};
use crate::builtin::NPMRC;
use crate::linux::files;
use crate::linux::layout::marks::Mark;
use crate::linux::layout::variables::{Variables, path_in};

/// Each is relative to the home directory.
const IN_THE_HOME: &[(&str, Format)] = &[
    (NPMRC, Format::Npm),
    (".yarnrc", Format::YarnClassic),
    (".yarnrc.yml", Format::Yaml),
    (".bunfig.toml", Format::Toml),
    (".pip/pip.conf", Format::Ini),
    (".condarc", Format::Yaml),
    (".mambarc", Format::Yaml),
    (".cargo/config", Format::Toml),
    (".cargo/config.toml", Format::Toml),
    (".m2/settings.xml", Format::Xml),
    (".gradle/gradle.properties", Format::Properties),
    (".bundle/config", Format::Bundler),
    (".gemrc", Format::Yaml),
    (".nuget/NuGet/NuGet.Config", Format::Xml),
    (".gitconfig", Format::Git),
    (".config/.bunfig.toml", Format::Toml),
    (".config/git/config", Format::Git),
    (".config/go/env", Format::Properties),
    (".config/pip/pip.conf", Format::Ini),
    (".config/pnpm/auth.ini", Format::Npm),
    (".config/pnpm/rc", Format::Npm),
    (".config/pypoetry/auth.toml", Format::Toml),
    (".config/pypoetry/config.toml", Format::Toml),
    (".config/uv/uv.toml", Format::Toml),
];

/// Each variable moves the file or directory with this path in the home directory.
const MOVED_BY: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"),
    ("CARGO_HOME", ".cargo"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("BUNDLE_USER_HOME", ".bundle"),
    ("NPM_CONFIG_USERCONFIG", NPMRC),
    ("npm_config_userconfig", NPMRC),
    ("PIP_CONFIG_FILE", ".pip/pip.conf"),
    ("UV_CONFIG_FILE", ".config/uv/uv.toml"),
    ("CONDARC", ".condarc"),
    ("GIT_CONFIG_GLOBAL", ".gitconfig"),
];

impl Rules {
    /// Call this last, so that nothing is copied that another rule hides.
    pub(in crate::linux::layout) fn redact_settings(
        &mut self,
        launch: &Launch,
        variables: &Variables,
    ) -> io::Result<()> {
        let is_set = |name: &str| {
            variables.contains_key(OsStr::new(name))
                || launch.request().secrets().any(|it| it.name() == name && !it.is_withheld())
        };
        for (path, format) in self.settings_files(variables) {
            let Some(route) = self.resolver.route(&path).map_err(|it| about(&path, &it))? else {
                continue;
            };
            self.reveal(&path);
            self.sensitive.push(route.real.clone());
            let (real, zone) = (route.real.clone(), self.marks.zone(&route.real));
            let is_opened = self.marks.with(Mark::AllowRead).any(|allowed| allowed == real);
            // A copy in a repository of dotfiles would be committed in place of the user's file.
            let is_work = zone == Zone::Writable && !route.links.is_empty();
            let is_always_hidden = path.ends_with(NPMRC);
            if is_opened
                || matches!(zone, Zone::Hidden | Zone::Private)
                || is_work && !is_always_hidden
            {
                continue;
            }
            // What the host cannot read, the command cannot either.
            let Ok(content) = files::read_plain(&real) else { continue };
            match redact(format, &content, &is_set) {
                Ok(redacted) if !redacted.differs && !is_always_hidden => continue,
                Ok(redacted) => self.copies.extend((!is_work).then_some((real, redacted.content))),
                Err(why) => self.notes.push(format!(
                    "[sandbox] {path:?} is hidden, so its settings do not apply: it may hold \
                     secrets, and {why}; mend it, or add it to filesystem.allow_read"
                )),
            }
            self.mark(route, Mark::HiddenUnlessAllowed)?;
        }
        Ok(())
    }

    /// Where they are by the host's variables, and by the command's.
    fn settings_files(&self, variables: &Variables) -> BTreeMap<PathBuf, Format> {
        let mut files = BTreeMap::new();
        for &(variable, moved) in [("HOME", "")].iter().chain(MOVED_BY) {
            let hosts = if moved.is_empty() {
                self.home.clone()
            } else {
                env::var_os(variable).map(PathBuf::from)
            };
            let commands = path_in(variables, variable).filter(|it| Some(*it) != hosts.as_deref());
            let places = hosts.as_deref().into_iter().chain(commands);
            for place in places.filter(|place| place.is_absolute()) {
                files.extend(IN_THE_HOME.iter().filter_map(|&(usual, format)| {
                    let below = Path::new(usual).strip_prefix(moved).ok()?;
                    Some((place.iter().chain(below).collect(), format))
                }));
            }
        }
        files
    }
}
