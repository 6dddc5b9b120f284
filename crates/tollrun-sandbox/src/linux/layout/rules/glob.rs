//! A path with wildcards, which is matched one name at a time as a search goes down.
//!
//! The `glob` crate matches each name. It cannot say whether a directory is worth entering, so the
//! parts between slashes are followed here: a set of [`Positions`] says how many of them the names
//! so far may have used up.

use std::io;
use std::path::{Path, PathBuf};

use glob::Pattern;

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// Each part takes a bit of [`Positions`], and so does the end.
const MAX_PARTS: usize = 63;
/// Each `**` in the middle of a name doubles the globs that are searched for.
const MAX_INNER_DOUBLE_STARS: usize = 3;

/// Bit `n` is set if part `n` may come next.
pub(super) type Positions = u64;

pub(super) struct Glob {
    /// All that comes before the first wildcard.
    pub(super) root: PathBuf,
    parts: Vec<Part>,
}

enum Part {
    /// `**`: any number of directories.
    AnyDepth,
    /// `suffix` is the plain text at the pattern's end, which rules most names out at once.
    Name { pattern: Pattern, suffix: String },
}

pub(super) fn is_glob(path: &Path) -> bool {
    path.to_string_lossy().contains(WILDCARDS)
}

impl Glob {
    /// The globs that together match what `written` does from `base`, whose own name is never taken
    /// for a pattern.
    pub(super) fn parse(base: &Path, written: &Path) -> io::Result<Vec<Self>> {
        let fixed = written.iter().take_while(|name| !is_glob(Path::new(name))).count();
        let root = base.join(written.iter().take(fixed).collect::<PathBuf>());
        let open: PathBuf = written.iter().skip(fixed).collect();
        let open = open.to_string_lossy().replace("[^", "[!");
        let glob = |text: String| Ok(Self { root: root.clone(), parts: parts_of(&text)? });
        spell_out_double_stars(&open)?.into_iter().map(glob).collect()
    }

    /// The one path that matches if each `**` stands for nothing, unless there are other wildcards.
    pub(super) fn shallowest_match(&self) -> Option<PathBuf> {
        self.parts.iter().try_fold(self.root.clone(), |path, part| match part {
            Part::AnyDepth => Some(path),
            Part::Name { pattern, suffix } => {
                (pattern.as_str() == suffix).then(|| path.join(suffix))
            }
        })
    }

    /// The positions at the root.
    pub(super) fn start(&self) -> Positions {
        self.position(0)
    }

    /// The positions one name further down. It is 0 if nothing there can match.
    pub(super) fn step(&self, positions: Positions, name: &str) -> Positions {
        let mut next = 0;
        for (index, part) in self.parts.iter().enumerate() {
            match part {
                _ if positions & 1 << index == 0 => {}
                Part::AnyDepth => next |= self.position(index),
                Part::Name { pattern, suffix } => {
                    if name.ends_with(suffix.as_str()) && pattern.matches(name) {
                        next |= self.position(index + 1);
                    }
                }
            }
        }
        next
    }

    pub(super) fn is_match(&self, positions: Positions) -> bool {
        positions & 1 << self.parts.len() != 0
    }

    /// A `**` may stand for nothing, so the part after it may come next too.
    fn position(&self, index: usize) -> Positions {
        match self.parts.get(index) {
            Some(Part::AnyDepth) => 1 << index | self.position(index + 1),
            _ => 1 << index,
        }
    }
}

/// Rewrites each `**` that is only a part of a name. As in sandbox-runtime it also matches slashes,
/// so `a**b` is `a*b` or `a*/**/*b`.
fn spell_out_double_stars(text: &str) -> io::Result<Vec<String>> {
    let (mut spellings, mut inner) = (vec![String::new()], 0);
    for name in text.split('/') {
        let pieces: Vec<&str> = if name == "**" { vec![name] } else { name.split("**").collect() };
        for (index, piece) in pieces.iter().enumerate() {
            if index == 0 {
                spellings = spellings.iter().map(|it| format!("{it}/{piece}")).collect();
                continue;
            }
            inner += 1;
            if inner > MAX_INNER_DOUBLE_STARS {
                return Err(io::Error::other("it has too many `**` inside names"));
            }
            let piece = piece.trim_start_matches('*');
            let both = |it: &String| {
                let start = it.trim_end_matches('*');
                [format!("{start}*{piece}"), format!("{start}*/**/*{piece}")]
            };
            spellings = spellings.iter().flat_map(both).collect();
        }
    }
    Ok(spellings)
}

fn parts_of(text: &str) -> io::Result<Vec<Part>> {
    // A rule on a directory holds for all that is in it anyway.
    let mut names: Vec<&str> = text.split('/').filter(|name| !name.is_empty()).collect();
    while names.pop_if(|last| *last == "**").is_some() {}
    if names.len() > MAX_PARTS {
        return Err(io::Error::other(format!("it has more than {MAX_PARTS} parts")));
    }
    let part = |name: &str| {
        if name == "**" {
            return Ok(Part::AnyDepth);
        }
        let pattern = Pattern::new(name).map_err(|error| io::Error::other(error.msg))?;
        let suffix = name.rsplit(['*', '?', ']']).next().unwrap_or_default().to_owned();
        Ok(Part::Name { pattern, suffix })
    };
    names.into_iter().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the glob matches the path, or a directory that holds it.
    fn covers(written: &str, path: &str) -> bool {
        Glob::parse(Path::new("/"), Path::new(written)).unwrap().iter().any(|glob| {
            let Ok(below) = Path::new(path).strip_prefix(&glob.root) else { return false };
            let mut positions = glob.start();
            glob.is_match(positions)
                || below.iter().any(|name| {
                    positions = glob.step(positions, name.to_str().unwrap());
                    glob.is_match(positions)
                })
        })
    }

    #[test]
    fn each_wildcard_matches_what_it_does_in_other_sandboxes() {
        for (glob, matched, unmatched) in [
            ("*.pem", "/a.pem /.pem /a.pem/b", "/d/a.pem /a.pe"),
            ("**/*.pem", "/a.pem /d/e/a.pem", "/d/pem"),
            ("**.pem", "/a.pem /d/e/a.pem", "/d/pem"),
            ("d/a**z", "/d/az /d/ab/c/yz", "/d/b/z /az"),
            ("d/**", "/d /d/e", "/e"),
            ("[^x]y", "/ay /^y", "/xy"),
            ("[!x]?", "/ay", "/xy /a"),
            ("***.k", "/d/a.k", "/k"),
        ] {
            assert!(matched.split(' ').all(|path| covers(glob, path)), "{glob}");
            assert!(!unmatched.split(' ').any(|path| covers(glob, path)), "{glob}");
        }
    }
}
