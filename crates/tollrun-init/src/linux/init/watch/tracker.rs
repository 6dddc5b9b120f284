//! Sees to it that each change to a writable place is recorded before it is made.
//!
//! Most changes make a new file, and then write it, set its mode, rename it or remove it. Nothing is lost by those,
//! so init itself appends the name to the run's journal, and remembers it. Only for a file that was there before
//! does the call wait for the host, which keeps the old content.

use syscalls::Errno;

use super::call::{Change, Effect, Intent, Name};
use super::caller::Caller;
use super::files::Located;
use super::walk;
use crate::linux::bytes::path;
use crate::linux::bytes::text::Text;
use crate::linux::kernel::procfs::in_proc;
use crate::linux::kernel::sys::{self, RawFd};
use crate::linux::shared::question::Question;
use crate::linux::shared::tracking::{Known, KnownPaths, PendingChange};
use crate::linux::shared::zones::Zone;

/// After so many new names the host is asked about one, so that it can say what need not be followed.
const NAMES_BETWEEN_QUESTIONS: u32 = 512;

/// A change that the host has to record, with its one or two paths.
#[derive(Clone, Copy)]
pub(super) struct ToRecord<'p>(PendingChange, &'p [u8], &'p [u8]);

impl ToRecord<'_> {
    pub(super) fn message(self) -> Option<Text<{ Question::MAX_BYTES }>> {
        let Self(change, first, second) = self;
        Text::join(&[&[change as u8], first, b"\0", second])
    }
}

pub(super) struct Tracker<'a> {
    journal: RawFd,
    known: &'a KnownPaths,
    names_since_a_question: u32,
}

/// Each of the methods on a call gives what the host is to record, if the call has to wait for that.
impl<'a> Tracker<'a> {
    pub(super) fn new(journal: RawFd, known: &'a KnownPaths) -> Self {
        Self { journal, known, names_since_a_question: 0 }
    }

    /// This is not for a call that only reads or enters.
    pub(super) fn on_a_file<'p>(
        &mut self,
        caller: &Caller<'_>,
        located: Located<'p>,
        effect: Effect,
    ) -> Option<ToRecord<'p>> {
        let intent = effect.intent();
        let change = match (effect, intent) {
            (Effect::Open { .. } | Effect::Change(Change::Times(..)), Intent::Change) => {
                return None;
            }
            (_, Intent::Change) => PendingChange::ChangeMode,
            (_, Intent::Remove) => PendingChange::Remove,
            _ => PendingChange::Write,
        };
        let place = match located {
            Ok(place) => place,
            Err(errno) => return self.unless_it_fails_too(errno),
        };
        if self.known.contains(place.as_bytes(), Known::New) || !self.follows(caller, place, intent)
        {
            return None;
        }
        let creates = matches!(
            intent,
            Intent::Create
                | Intent::CreateDirectory
                | Intent::ReadOrCreate
                | Intent::Write { creates: true }
        );
        let is_for_the_host = match (file_type(place), intent) {
            (Err(Errno::ENOENT), _) => creates && !self.journal_a_new_name(place),
            (Ok(libc::S_IFREG), Intent::Write { .. })
            | (Ok(_), Intent::Change | Intent::Remove) => true,
            _ => false,
        };
        is_for_the_host.then_some(ToRecord(change, place.as_bytes(), &[]))
    }

    pub(super) fn on_a_rename<'p>(
        &mut self,
        caller: &Caller<'_>,
        (from, to): (Located<'p>, Located<'p>),
        flags: u32,
    ) -> Option<ToRecord<'p>> {
        let (from, to) = match (from, to) {
            (Ok(from), Ok(to)) => (from, to),
            (Err(errno), _) | (_, Err(errno)) => return self.unless_it_fails_too(errno),
        };
        let is_followed =
            self.follows(caller, from, Intent::Move) || self.follows(caller, to, Intent::Replace);
        let rules = caller.rules();
        let is_refused =
            rules.rule_against(from, Intent::Move).or(rules.rule_against(to, Intent::Replace));
        if !is_followed || is_refused.is_some() {
            return None;
        }
        let (moved, replaced) = (file_type(from).ok()?, file_type(to).ok());
        if flags & libc::RENAME_NOREPLACE != 0 && replaced.is_some() {
            return None;
        }
        let exchanges = flags & libc::RENAME_EXCHANGE != 0;
        if moved == libc::S_IFDIR || replaced == Some(libc::S_IFDIR) {
            // Every path below the two is about to mean something else.
            self.known.clear();
        } else if !exchanges && self.gives_a_new_file_a_new_name(from, to, replaced.is_some()) {
            return None;
        }
        for place in [from, to] {
            self.known.remove(place.as_bytes(), Known::New);
        }
        let change = if exchanges { PendingChange::Exchange } else { PendingChange::Rename };
        Some(ToRecord(change, from.as_bytes(), to.as_bytes()))
    }

    pub(super) fn on_a_link<'p>(
        &mut self,
        caller: &Caller<'_>,
        (from, to): (Located<'p>, Located<'p>),
    ) -> Option<ToRecord<'p>> {
        let (from, to) = match (from, to) {
            (Ok(from), Ok(to)) => (from, to),
            (Err(errno), _) | (_, Err(errno)) => return self.unless_it_fails_too(errno),
        };
        let is_followed =
            self.follows(caller, from, Intent::Change) || self.follows(caller, to, Intent::Create);
        if !is_followed
            || caller.rules().file_type(to).is_ok()
            || self.gives_a_new_file_a_new_name(from, to, false)
        {
            return None;
        }
        self.known.remove(to.as_bytes(), Known::New);
        Some(ToRecord(PendingChange::Link, from.as_bytes(), to.as_bytes()))
    }

    /// If so, the name is now in the journal.
    fn gives_a_new_file_a_new_name(&mut self, from: &Text, to: &Text, is_taken: bool) -> bool {
        self.known.contains(from.as_bytes(), Known::New)
            && (self.known.contains(to.as_bytes(), Known::New)
                || !is_taken && self.journal_a_new_name(to))
    }

    /// Whether a change at this place is allowed, and is to be recorded.
    fn follows(&self, caller: &Caller<'_>, place: &Text, intent: Intent) -> bool {
        !self.known.is_off()
            && caller.plan.zones.at(place.as_bytes()) == Zone::Writable
            && caller.rules().rule_against(place, intent).is_none()
            && !path::ancestors(place.as_bytes())
                .skip(1)
                .any(|it| self.known.contains(it, Known::Ignored))
    }

    /// It gives false if the host is to be asked instead.
    fn journal_a_new_name(&mut self, place: &Text) -> bool {
        self.names_since_a_question =
            self.names_since_a_question.wrapping_add(1) % NAMES_BETWEEN_QUESTIONS;
        // `tollrun_changes::Recorder::journal` describes this record.
        let mut record = Text::<4104>::new();
        let is_written = self.names_since_a_question != 0
            && [b"\0", place.as_bytes(), b"//\0"].iter().all(|part| record.push(part).is_some())
            && sys::write(self.journal, record.as_bytes()) == Ok(record.as_bytes().len());
        if is_written {
            self.known.insert(place.as_bytes(), Known::New);
        }
        is_written
    }

    /// Most names that init cannot resolve, the kernel cannot either. But the kernel can go deeper than the longest
    /// path, and can read the memory of any caller.
    fn unless_it_fails_too(&self, errno: Errno) -> Option<ToRecord<'static>> {
        (matches!(errno, Errno::ENAMETOOLONG | Errno::EPERM) && !self.known.is_off())
            .then_some(ToRecord(PendingChange::Unknown, &[], &[]))
    }
}

/// If a name is such as `/proc/self/fd/3` or `/dev/stdout`, this puts the file that it stands for in `file`. Any
/// other name leads where it did.
pub(super) fn past_a_descriptor<'p>(
    name: Name,
    located: Located<'p>,
    file: &'p mut Text,
) -> Located<'p> {
    let link = located?;
    let is_a_descriptor = name.follow
        && walk::is_in_proc(link)
        && file.fill(|buffer| in_proc(|| sys::readlink(link.as_c_str(), buffer))).is_ok()
        && file.as_bytes().starts_with(b"/");
    Ok(if is_a_descriptor { file } else { link })
}

fn file_type(place: &Text) -> sys::Result<u32> {
    sys::file_type(libc::AT_FDCWD, place.as_c_str())
}
