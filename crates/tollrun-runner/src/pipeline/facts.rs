//! What the phases of a run find out, and the one place where that is joined and scrubbed.
//!
//! A phase returns [`Facts`]. Only [`Draft::join`] can put those into the completion, and it passes
//! each through [`Scrub`].
//!
//! # Adding a field to the completion
//!
//! Add it to `Details` in `tollrun-completion`, whose documentation says what else that takes. Then add
//! it to [`Facts`], and return it from the phase that learns it. The compiler will ask for a line in
//! [`Draft::join`], and for a [`Scrub`] of its type.
//!
//! If the spawner measures it, add it to `tollrun_spawn::Report`, fill it in each `ProcessTree::sweep`,
//! and copy it in `command::account_for`. A lost run's details come from `history::lost::account_for`.

use std::num::NonZeroU32;

use tokio::time::Instant;
use tollrun_completion::{
    Changes, Checkout, Completion, Denial, Details, Outcome, RecordedCommand, RunId, Running,
    Sandbox, SessionName, TerminalSize, Usage,
};
use tollrun_request::Request;
use tollrun_scrub::Secrets;

/// What one phase has found out. It leaves all that it does not know empty. The fields mean what those
/// of [`Details`] do.
#[derive(Clone, Default)]
#[must_use]
pub(super) struct Facts {
    pub(super) id: Option<Verbatim<RunId>>,
    pub(super) attempt: Option<NonZeroU32>,
    pub(super) replayed: Option<bool>,
    pub(super) cwd: Option<String>,
    /// A retry checks the same commit out again, so that must stay as it is.
    pub(super) checkout: Option<Verbatim<Checkout>>,
    pub(super) artifact_ref: Option<Verbatim<String>>,
    pub(super) sandbox: Option<Sandbox>,
    /// These are fixed names, which programs compare.
    pub(super) unenforced: Vec<Verbatim<String>>,
    /// It is cut from output that was scrubbed as it was read.
    pub(super) tail: Option<Verbatim<String>>,
    pub(super) output_bytes: Option<u64>,
    pub(super) output_lines: Option<u64>,
    pub(super) output_checksum: Option<Verbatim<String>>,
    pub(super) usage: Option<Usage>,
    pub(super) denials: Vec<Denial>,
    pub(super) credentials_used: Vec<Verbatim<String>>,
    pub(super) changes: Option<Changes>,
    pub(super) diagnostics: Vec<String>,
    pub(super) session: Option<Verbatim<SessionName>>,
    pub(super) background: Option<Verbatim<RunId>>,
    pub(super) terminal: Option<Verbatim<TerminalSize>>,
    pub(super) last_input_at_byte: Option<u64>,
}

impl Facts {
    pub(super) fn notes(notes: impl IntoIterator<Item = impl ToString>) -> Self {
        Self {
            diagnostics: notes.into_iter().map(|it| it.to_string()).collect(),
            ..Self::default()
        }
    }
}

/// A completion in the making. All that it holds has been scrubbed.
#[derive(Clone)]
pub(super) struct Draft {
    details: Details,
    secrets: Secrets,
    began: Instant,
}

impl Draft {
    pub(super) fn new(id: RunId, request: &Request, secrets: Secrets) -> Self {
        let mut details =
            Details::new(id, RecordedCommand::from(request.command()).scrub(&secrets));
        (details.terminal, details.open_stdin) = (request.terminal(), request.open_stdin());
        let mut draft = Self { details, secrets, began: Instant::now() };
        draft.join(Facts { cwd: Some(request.cwd().to_owned()), ..Facts::default() });
        draft
    }

    /// The draft of the job that this run leaves, with its id and the name of its output.
    pub(super) fn of_a_job(&self, id: RunId, artifact_ref: String) -> Self {
        let parent = self.details.clone();
        let mut details = Details::new(id, parent.command);
        (details.cwd, details.artifact_ref) = (parent.cwd, Some(artifact_ref));
        (details.sandbox, details.unenforced) = (parent.sandbox, parent.unenforced);
        (details.session, details.background_of) = (parent.session, Some(parent.id));
        Self { details, secrets: self.secrets.clone(), began: Instant::now() }
    }

    /// Scrubs the facts, and adds them. A list grows, and any other fact replaces an earlier one.
    pub(super) fn join(&mut self, facts: Facts) {
        // There is no `..` here on purpose, so that a new field cannot be left out.
        let Facts {
            id,
            attempt,
            replayed,
            cwd,
            checkout,
            artifact_ref,
            sandbox,
            unenforced,
            tail,
            output_bytes,
            output_lines,
            output_checksum,
            usage,
            denials,
            credentials_used,
            changes,
            diagnostics,
            session,
            background,
            terminal,
            last_input_at_byte,
        } = facts;
        let Self { details, secrets, .. } = self;
        replace(&mut details.id, id, secrets);
        replace(&mut details.attempt, attempt, secrets);
        replace(&mut details.replayed, replayed, secrets);
        replace(&mut details.cwd, cwd, secrets);
        replace(&mut details.checkout, checkout, secrets);
        replace(&mut details.artifact_ref, artifact_ref, secrets);
        replace(&mut details.sandbox, sandbox, secrets);
        append(&mut details.unenforced, unenforced, secrets);
        replace(&mut details.tail, tail, secrets);
        replace(&mut details.output_bytes, output_bytes, secrets);
        replace(&mut details.output_lines, output_lines, secrets);
        replace(&mut details.output_checksum, output_checksum, secrets);
        replace(&mut details.usage, usage, secrets);
        append(&mut details.denials, denials, secrets);
        append(&mut details.credentials_used, credentials_used, secrets);
        replace(&mut details.changes, changes, secrets);
        append(&mut details.diagnostics, diagnostics, secrets);
        replace(&mut details.session, session, secrets);
        replace(&mut details.background, background, secrets);
        replace(&mut details.terminal, terminal, secrets);
        replace(&mut details.last_input_at_byte, last_input_at_byte, secrets);
    }

    /// Replaces the secrets with more, and takes those out of the command too.
    pub(super) fn scrub_from_now_on(&mut self, secrets: Secrets) {
        self.details.command = self.details.command.clone().scrub(&secrets);
        self.secrets = secrets;
    }

    pub(super) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// A copy that has these facts too.
    pub(super) fn with(&self, facts: Facts) -> Self {
        let mut copy = self.clone();
        copy.join(facts);
        copy
    }

    pub(super) fn details(&self) -> &Details {
        &self.details
    }

    /// What the ledger keeps of a run that has not settled.
    pub(super) fn running(&self) -> Running {
        Running::new(&self.details)
    }

    /// The completion, if the run ends now with this outcome.
    pub(super) fn complete(&self, mut outcome: Outcome) -> Completion {
        if let Some(reason) = outcome.reason_mut() {
            *reason = self.secrets.scrub(reason.as_str()).into();
        }
        let mut details = self.details.clone();
        details.duration = self.began.elapsed();
        if let Outcome::Unknown { .. } = outcome {
            // Without the key, it would say that nothing has changed.
            details.changes.get_or_insert_with(Changes::unknown);
        }
        Completion::new(outcome, details.clone())
            .unwrap_or_else(|invalid| Completion::unknown(invalid.to_string(), details))
    }
}

fn replace<Fact: Scrub>(
    field: &mut impl From<Fact::Scrubbed>,
    fact: Option<Fact>,
    secrets: &Secrets,
) {
    if let Some(fact) = fact {
        *field = fact.scrub(secrets).into();
    }
}

fn append<Fact: Scrub>(list: &mut Vec<Fact::Scrubbed>, facts: Vec<Fact>, secrets: &Secrets) {
    list.extend(facts.into_iter().map(|fact| fact.scrub(secrets)));
}

/// How secrets are taken out of one type of fact.
trait Scrub {
    type Scrubbed;

    fn scrub(self, secrets: &Secrets) -> Self::Scrubbed;
}

/// A fact with text that must not be changed, and that cannot give a secret away. A key, an id or a
/// checksum would stop working if a part of it happened to match a secret.
#[derive(Clone)]
pub(super) struct Verbatim<T>(pub(super) T);

impl<T> Scrub for Verbatim<T> {
    type Scrubbed = T;

    fn scrub(self, _: &Secrets) -> T {
        self.0
    }
}

impl Scrub for String {
    type Scrubbed = Self;

    fn scrub(self, secrets: &Secrets) -> Self {
        secrets.scrub(&self)
    }
}

impl Scrub for Denial {
    type Scrubbed = Self;

    fn scrub(mut self, secrets: &Secrets) -> Self {
        // The rule is a key of the policy file, which programs compare.
        let target = secrets.scrub(&self.target);
        // A remedy may spell the target in another way, and would not work with a part taken out.
        let has_a_secret =
            |remedy: &String| target != self.target || secrets.scrub(remedy) != *remedy;
        if self.remedy.as_ref().is_some_and(has_a_secret) {
            self.remedy = Some(format!("its name holds a secret; see {} in the policy", self.rule));
        }
        self.target = target;
        self
    }
}

impl Scrub for Changes {
    type Scrubbed = Self;

    fn scrub(mut self, secrets: &Secrets) -> Self {
        for path in self.paths.iter_mut().chain(&mut self.skipped) {
            *path = secrets.scrub(path);
        }
        self
    }
}

impl Scrub for RecordedCommand {
    type Scrubbed = Self;

    fn scrub(self, secrets: &Secrets) -> Self {
        match self {
            Self::Shell(text) => Self::Shell(text.scrub(secrets)),
            Self::Argv(words) => {
                Self::Argv(words.into_iter().map(|it| it.scrub(secrets)).collect())
            }
            other => Self::Shell(format!("{other:?}").scrub(secrets)),
        }
    }
}

macro_rules! holds_no_text {
    ($($fact:ty),*) => {$(
        impl Scrub for $fact {
            type Scrubbed = Self;

            fn scrub(self, _: &Secrets) -> Self {
                self
            }
        }
    )*};
}
holds_no_text!(bool, u64, NonZeroU32, Sandbox, Usage);
