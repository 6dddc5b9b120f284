//! Says whether the policy is the cause of a file call's failure.

use std::ffi::CStr;
use std::os::fd::RawFd;
use std::path::Path;

use nix::errno::Errno;
use nix::libc;
use tollrun_completion::Operation;
use tollrun_policy::PathRule;

use super::call::Intent;
use super::sys;
use super::text::Text;
use crate::linux::zones::{Zone, Zones};

pub(super) struct Judge<'a> {
    pub(super) zones: &'a Zones,
    pub(super) host_root: RawFd,
}

impl Judge<'_> {
    /// A call that would fail without the sandbox too, for a missing file say, is no denial.
    pub(super) fn denial(&self, place: &Text, intent: Intent) -> Option<(Operation, PathRule)> {
        let rule = self.rule_against(place, intent)?;
        let operation = match (intent, self.file_type(place)) {
            (Intent::Read | Intent::ReadOrCreate, Ok(_)) if rule == PathRule::DenyRead => {
                Operation::Read
            }
            (Intent::Enter, Ok(libc::S_IFDIR)) => Operation::Read,
            (Intent::Write { .. }, Ok(libc::S_IFDIR)) => return None,
            // It holds what is protected, so it is not empty. Git tries this to tidy up.
            (Intent::Remove, Ok(libc::S_IFDIR))
                if self.zones.at(place.as_path()) == Zone::Writable
                    && self.zones.rule_against_creating(place.as_path()).is_none() =>
            {
                return None;
            }
            (
                Intent::Write { .. }
                | Intent::Change
                | Intent::Remove
                | Intent::Move
                | Intent::Replace,
                Ok(_),
            ) => Operation::Write,
            (
                Intent::ReadOrCreate
                | Intent::Write { creates: true }
                | Intent::Create
                | Intent::Replace,
                Err(Errno::ENOENT),
            ) if self.has_a_parent(place) => Operation::Write,
            _ => return None,
        };
        Some((operation, rule))
    }

    fn rule_against(&self, place: &Text, intent: Intent) -> Option<PathRule> {
        let path = place.as_path();
        let against_creating = || self.zones.rule_against_creating(path);
        match intent {
            Intent::Read => (self.zones.at(path) == Zone::Hidden).then_some(PathRule::DenyRead),
            Intent::Enter => self.zones.is_dead_end(path).then_some(PathRule::DenyRead),
            Intent::Remove | Intent::Move | Intent::Replace => {
                self.zones.rule_against_moving(path).or_else(against_creating)
            }
            _ => self.zones.at(path).rule_against_writing().or_else(against_creating),
        }
    }

    /// The rule against a second name for `file`, through which a protected file could be written.
    pub(super) fn rule_against_linking(&self, file: &Text) -> Option<PathRule> {
        let rule = self.zones.at(file.as_path()).rule_against_writing();
        let rule = rule.or_else(|| self.zones.rule_against_creating(file.as_path()));
        rule.filter(|rule| matches!(rule, PathRule::DenyWrite | PathRule::Unprotect))
    }

    /// The rule that would be broken if `source`, or else a new link, got the name `place`, because
    /// that would bring a protected path below `place` into existence.
    pub(super) fn rule_against_placing(
        &self,
        source: Option<&Text>,
        place: &Text,
    ) -> Option<PathRule> {
        let brings = |absent: &Path| -> Option<bool> {
            let Some(source) = source else { return Some(true) };
            let mut inside = Text::<4096>::new();
            inside.push(source.as_bytes())?;
            for name in absent.strip_prefix(place.as_path()).ok()? {
                // A link can be aimed at anything later.
                if sys::file_type(libc::AT_FDCWD, inside.as_c_str()).ok()? == libc::S_IFLNK {
                    return Some(true);
                }
                inside.push(b"/").and(inside.push(name.as_encoded_bytes()))?;
            }
            Some(sys::file_type(libc::AT_FDCWD, inside.as_c_str()).is_ok())
        };
        let mut below = self.zones.absent_below(place.as_path());
        below.find(|(absent, _)| brings(absent) == Some(true)).map(|(_, rule)| rule)
    }

    /// What a hidden place holds can only be seen from the host's side.
    pub(super) fn file_type(&self, place: &Text) -> sys::Result<u32> {
        if self.zones.at(place.as_path()) != Zone::Hidden {
            return sys::file_type(libc::AT_FDCWD, place.as_c_str());
        }
        let relative = place.as_c_str().to_bytes_with_nul().get(1..).unwrap_or_default();
        sys::file_type(self.host_root, CStr::from_bytes_with_nul(relative).unwrap_or_default())
    }

    fn has_a_parent(&self, place: &Text) -> bool {
        let mut parent = Text::new();
        let bytes = place.as_path().parent().map(|path| path.as_os_str().as_encoded_bytes());
        bytes.and_then(|bytes| parent.push(bytes)).is_some()
            && self.file_type(&parent) == Ok(libc::S_IFDIR)
    }
}
