//! Sees to it that each change to a writable place is recorded before it is made.
//!
//! Most changes make a new file, and then write it, set its mode, rename it or remove it. Nothing is lost by those,
//! so init itself appends the name to the run's journal, and remembers it. Only for a file that was there before
//! does the call wait for the host, which keeps the old content.

use syscalls::Errno;

use super::call::{Change, Effect, Intent, Name};
use super::caller::Caller;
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

/// A [`PendingChange`] with its paths.
pub(super) type ChangeMessage = Text<{ Question::MAX_BYTES }>;

/// Where a name leads, as [`Caller::locate`] gives it.
pub(super) type Located = sys::Result<Text>;

pub(super) struct Tracker<'a> {
    journal: RawFd,
    known: &'a KnownPaths,
    names_since_a_question: u32,
}

/// Each of the methods on a call gives the message for the host, if the call has to wait for that.
impl<'a> Tracker<'a> {
    pub(super) fn new(journal: RawFd, known: &'a KnownPaths) -> Self {
        Self { journal, known, names_since_a_question: 0 }
    }

    pub(super) fn on_a_file(
        &mut self,
        caller: &Caller<'_>,
        (name, located): (Name, &Located),
        effect: Effect,
    ) -> Option<ChangeMessage> {
        let intent = effect.intent();
        let change = match (effect, intent) {
            (_, Intent::Read | Intent::Enter)
            | (Effect::Open { .. } | Effect::Change(Change::Times(..)), Intent::Change) => {
                return None;
            }
            (_, Intent::Change) => PendingChange::ChangeMode,
            (_, Intent::Remove) => PendingChange::Remove,
            _ => PendingChange::Write,
        };
        let behind = behind_a_descriptor(name, located);
        let place = match behind.as_ref().map_or(located.as_ref(), Ok) {
            Ok(place) => Some(place).filter(|place| self.follows(caller, place, intent))?,
            Err(errno) => return self.unless_it_fails_too(*errno),
        };
        if self.known.contains(place.as_bytes(), Known::New) {
            return None;
        }
        let creates = matches!(
            intent,
            Intent::Create | Intent::ReadOrCreate | Intent::Write { creates: true }
        );
        match (file_type(place), intent) {
            (Err(Errno::ENOENT), _) if creates && !self.journal_a_new_name(place) => {
                message(change, place, None)
            }
            (Ok(libc::S_IFREG), Intent::Write { .. })
            | (Ok(_), Intent::Change | Intent::Remove) => message(change, place, None),
            _ => None,
        }
    }

    pub(super) fn on_a_rename(
        &mut self,
        caller: &Caller<'_>,
        (from, to): (&Located, &Located),
        flags: u32,
    ) -> Option<ChangeMessage> {
        let (from, to) = match (from, to) {
            (Ok(from), Ok(to)) => (from, to),
            (Err(errno), _) | (_, Err(errno)) => return self.unless_it_fails_too(*errno),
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
        message(
            if exchanges { PendingChange::Exchange } else { PendingChange::Rename },
            from,
            Some(to),
        )
    }

    pub(super) fn on_a_link(
        &mut self,
        caller: &Caller<'_>,
        (name, from): (Name, &Located),
        to: &Located,
    ) -> Option<ChangeMessage> {
        let behind = behind_a_descriptor(name, from);
        let (from, to) = match (behind.as_ref().map_or(from.as_ref(), Ok), to) {
            (Ok(from), Ok(to)) => (from, to),
            (Err(errno), _) | (_, Err(errno)) => return self.unless_it_fails_too(*errno),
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
        message(PendingChange::Link, from, Some(to))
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
        let record = Text::<4104>::join(&[b"\0", place.as_bytes(), b"//\0"]);
        let is_written = self.names_since_a_question != 0
            && record.is_some_and(|it| {
                sys::write(self.journal, it.as_bytes()) == Ok(it.as_bytes().len())
            });
        if is_written {
            self.known.insert(place.as_bytes(), Known::New);
        }
        is_written
    }

    /// Most names that init cannot resolve, the kernel cannot either. But the kernel can go deeper than the longest
    /// path, and can read the memory of any caller.
    fn unless_it_fails_too(&self, errno: Errno) -> Option<ChangeMessage> {
        (matches!(errno, Errno::ENAMETOOLONG | Errno::EPERM) && !self.known.is_off())
            .then(|| Text::join(&[&[PendingChange::Unknown as u8, 0]]))?
    }
}

/// The file that a name such as `/proc/self/fd/3` or `/dev/stdout` stands for.
fn behind_a_descriptor(name: Name, located: &Located) -> Option<Text> {
    let link = located.as_ref().ok().filter(|place| name.follow && walk::is_in_proc(place))?;
    let mut place = Text::new();
    place.fill(|buffer| in_proc(|| sys::readlink(link.as_c_str(), buffer))).ok()?;
    place.as_bytes().starts_with(b"/").then_some(place)
}

fn file_type(place: &Text) -> sys::Result<u32> {
    sys::file_type(libc::AT_FDCWD, place.as_c_str())
}

fn message(change: PendingChange, first: &Text, second: Option<&Text>) -> Option<ChangeMessage> {
    Text::join(&[&[change as u8], first.as_bytes(), b"\0", second.map_or(&[], Text::as_bytes)])
}
