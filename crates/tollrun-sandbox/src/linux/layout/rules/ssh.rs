//! Lets ssh read the files that its configuration includes.
//!
//! ssh refuses such a file unless it belongs to root or to the user. An ordinary user's namespace has no
//! id for root, so root's files seem to be nobody's. The command gets copies, which are the user's own.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tollrun_init::Zone;
use tollrun_spawn::Launch;

use super::builder::Rules;
use super::glob as glob_rules;
use crate::linux::files;
use crate::linux::layout::words;

const SYSTEM_DIRECTORY: &str = "/etc/ssh";
/// Each costs a mount, and files can include each other.
const MAX_FILES: usize = 32;
const MAX_LINES: usize = 1000;

impl Rules {
    pub(in crate::linux::layout) fn copy_what_ssh_includes(&mut self, launch: &Launch) {
        let (system, own) =
            (PathBuf::from(SYSTEM_DIRECTORY), self.home.clone().unwrap_or_default().join(".ssh"));
        // `ssh -F FILE` reads that file in place of the usual two.
        let words =
            || words::of(launch.request().command()).skip_while(|word| !word.ends_with("ssh"));
        let chosen = words().zip(words().skip(1)).find(|(option, _)| *option == "-F");
        let chosen = chosen.map(|(_, file)| (launch.directory().join(file), own.clone()));
        let usual = [(own.join("config"), own), (system.join("ssh_config"), system)];
        let mut pending: Vec<(PathBuf, PathBuf)> = chosen.into_iter().chain(usual).collect();
        let mut includes = Vec::new();
        for _ in 0..MAX_FILES {
            let Some((path, base)) = pending.pop() else { break };
            let Ok(Some(route)) = self.resolver.route(&path) else { continue };
            if !matches!(self.marks.zone(&route.real), Zone::ReadOnly(_) | Zone::Writable) {
                continue;
            }
            let Ok(content) = files::read_plain(&route.real) else { continue };
            let is_included = includes.contains(&path);
            for included in included_by(&String::from_utf8_lossy(&content), &base) {
                includes.push(included.clone());
                pending.push((included, base.clone()));
            }
            // A file that others can write is refused outside the sandbox too, and stays so.
            let is_roots =
                route.real.metadata().is_ok_and(|it| it.uid() == 0 && it.mode() & 0o022 == 0);
            if is_included && is_roots {
                self.copies.insert(route.real, content);
            }
        }
    }
}

/// The files that the `Include` lines name. A relative pattern starts at `base`.
fn included_by(configuration: &str, base: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in configuration.lines().take(MAX_LINES) {
        let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
        if words.next().is_some_and(|keyword| keyword.eq_ignore_ascii_case("include")) {
            let patterns = words.take_while(|word| !word.starts_with('#')).map(|it| base.join(it));
            // A command can write such a file, and must not be able to start a search of the whole disk.
            let has_a_plain_directory = |it: &PathBuf| {
                it.parent().is_some_and(|it| !glob_rules::is_glob(it)) && !it.ends_with("**")
            };
            let patterns =
                patterns.filter(has_a_plain_directory).take(MAX_FILES - files.len().min(MAX_FILES));
            let matches =
                patterns.filter_map(|it| glob::glob(it.to_str()?).ok()).flatten().flatten();
            files.extend(matches.take(MAX_FILES));
        }
    }
    files
}
