//! The gate that applies the policy's command rules.
//!
//! `shell` splits a request into parts. Each part gets a decision from the rules, and the strictest
//! one is the decision for the request.

use std::{fmt, io, thread};

use async_trait::async_trait;
use serde::Serialize;
use tokio::sync::oneshot;
use tollrun_policy::{CommandRule, Decision, Policy};
use tollrun_request::{Command, Request};
use tollrun_shell::ShellState;

use crate::index::{Index, Match};
use crate::matching::{Evidence, matches_certainly, matches_possibly};
use crate::shell::{self, MAX_BYTES, MAX_NESTING, Part, PartKind, Word};
use crate::{Gate, GateError, Proposal, Question, Verdict};

/// How many parts a verdict names.
const MAX_NAMED_PARTS: usize = 5;
/// A request that would take more comparisons of a rule's word with a command's is denied.
const MAX_COMPARISONS: usize = 20_000_000;
/// If the number of rules times the bytes of text is at most this, judging is quick enough to do on
/// the executor. Anything larger gets a thread.
const MAX_INLINE_WORK: usize = 100_000;

/// The gate that applies the policy's command rules to every command in a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommandRules;

/// What the command rules say of a request, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Judgement {
    /// The strictest of its parts' decisions.
    pub decision: Decision,
    /// Whether all of it was understood.
    pub analysed: bool,
    /// Each thing that it would run or change.
    pub parts: Vec<Finding>,
}

/// What the rules say of one part of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The part, cut if it is long.
    pub part: String,
    /// Its own decision.
    pub decision: Decision,
    /// The rule that decided, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<CommandRule>,
    /// Why, as the rest of a sentence that starts with the part: "matches no rule, and …".
    pub reason: String,
}

impl CommandRules {
    /// Judges a request, and runs nothing.
    pub fn judge(policy: &Policy, request: &Request) -> Judgement {
        Judge::new(policy, &[]).request(request, None, || true)
    }
}

#[async_trait]
impl Gate for CommandRules {
    async fn check(&self, proposal: &Proposal) -> Result<Verdict, GateError> {
        if allows_everything(proposal.policy()) {
            return Ok(Verdict::Allow);
        }
        let judgement = if is_quick_to_judge(proposal) {
            Judge::new(proposal.policy(), proposal.remembered()).request(
                proposal.request(),
                proposal.shell_state(),
                || true,
            )
        } else {
            judge_on_a_thread(proposal.clone()).await?
        };
        Ok(match judgement.decision {
            Decision::Allow => Verdict::Allow,
            Decision::Ask => Verdict::Ask(Question::new(judgement.to_string())),
            Decision::Deny => {
                Verdict::deny(format!("{judgement}; leave that out, or change the policy"))
            }
        })
    }
}

fn is_quick_to_judge(proposal: &Proposal) -> bool {
    let lists = [Decision::Allow, Decision::Ask, Decision::Deny];
    let rules: usize = lists.map(|list| proposal.policy().command_rules(list).count()).iter().sum();
    let bytes = match proposal.request().command() {
        Command::Shell(text) => text.len(),
        Command::Argv(words) => words.iter().map(|word| word.len() + 1).sum(),
        _ => 0,
    };
    let functions = proposal.shell_state().into_iter().flat_map(ShellState::functions);
    let bytes = bytes + functions.map(|(_, function)| function.body().len()).sum::<usize>();
    // Parsing takes time even with few rules, and indexing even with little text.
    (rules + proposal.remembered().len()).max(16).saturating_mul(bytes.max(64)) <= MAX_INLINE_WORK
}

/// Keeps the executor free. When the future is dropped, the thread stops at the next command.
async fn judge_on_a_thread(proposal: Proposal) -> Result<Judgement, GateError> {
    let (sender, receiver) = oneshot::channel();
    let work = move || {
        let judge = Judge::new(proposal.policy(), proposal.remembered());
        let judgement =
            judge.request(proposal.request(), proposal.shell_state(), || !sender.is_closed());
        drop(sender.send(judgement));
    };
    thread::Builder::new().name("tollrun-gate".to_owned()).spawn(work).map_err(NoThread)?;
    Ok(receiver.await?)
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start a thread: {0}; raise the limit on processes")]
struct NoThread(#[source] io::Error);

impl Judgement {
    /// The parts that have the strictest decision.
    pub fn deciding(&self) -> impl Iterator<Item = &Finding> {
        self.parts.iter().filter(|finding| finding.decision == self.decision)
    }
}

/// The deciding parts, each with its reason.
impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (nth, Finding { part, reason, .. }) in self.deciding().take(MAX_NAMED_PARTS).enumerate()
        {
            write!(f, "{}`{part}` {reason}", if nth == 0 { "" } else { "; " })?;
        }
        match self.deciding().skip(MAX_NAMED_PARTS).count() {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

/// A policy's rule lists, indexed for judging one request.
struct Judge<'a> {
    policy: &'a Policy,
    allow: Index<'a>,
    ask: Index<'a>,
    deny: Index<'a>,
    remembered: Index<'a>,
}

/// The decision on one part. With the part's text, it becomes a [`Finding`].
struct Ruling {
    decision: Decision,
    rule: Option<CommandRule>,
    reason: String,
}

impl Ruling {
    fn by_rule(decision: Decision, rule: &CommandRule, reason: String) -> Self {
        Self { decision, rule: Some(rule.clone()), reason }
    }

    fn without_rule(decision: Decision, reason: String) -> Self {
        Self { decision, rule: None, reason }
    }
}

impl<'a> Judge<'a> {
    fn new(policy: &'a Policy, remembered: &'a [CommandRule]) -> Self {
        let index = |list| Index::new(policy.command_rules(list));
        Self {
            policy,
            allow: index(Decision::Allow),
            ask: index(Decision::Ask),
            deny: index(Decision::Deny),
            remembered: Index::new(remembered.iter()),
        }
    }

    /// Judges every part. It gives up, and denies, as soon as `is_awaited` returns false.
    fn request(
        &self,
        request: &Request,
        state: Option<&ShellState>,
        is_awaited: impl Fn() -> bool,
    ) -> Judgement {
        let mut parts = shell::parts(request, state);
        if parts.iter().all(|part| matches!(part.kind, PartKind::Wrapper(_))) {
            parts.push(Part { text: String::new(), kind: PartKind::Effect("runs no command") });
        }
        let analysed =
            !parts.iter().any(|it| matches!(it.kind, PartKind::Opaque(_) | PartKind::OverLimit));
        let comparisons = parts.iter().map(|it| self.comparisons(&it.kind));
        if comparisons.fold(0, usize::saturating_add) > MAX_COMPARISONS {
            let reason = format!(
                "and the rest would take over {} million comparisons with the command rules, which \
                 fewer rules or a shorter text would not",
                MAX_COMPARISONS / 1_000_000
            );
            let decision =
                if allows_everything(self.policy) { Decision::Allow } else { Decision::Deny };
            return unjudged(parts.swap_remove(0).text, decision, reason);
        }
        let mut findings = Vec::new();
        for Part { text, kind } in parts {
            if !is_awaited() {
                return unjudged(
                    text,
                    Decision::Deny,
                    "was not judged, as the run was cancelled".to_owned(),
                );
            }
            if let Some(Ruling { decision, rule, reason }) = self.part(&kind) {
                findings.push(Finding { part: text, decision, rule, reason });
            }
        }
        let decision =
            findings.iter().map(|finding| finding.decision).max().unwrap_or(Decision::Deny);
        Judgement { decision, analysed, parts: findings }
    }

    /// An upper bound on the pairs of words that judging this part compares.
    fn comparisons(&self, kind: &PartKind) -> usize {
        let (PartKind::Command(words) | PartKind::Wrapper(words) | PartKind::Guess(words)) = kind
        else {
            return 0;
        };
        let searches = [
            (&self.allow, Match::Certain),
            (&self.remembered, Match::Certain),
            (&self.ask, Match::Possible),
            (&self.deny, Match::Possible),
        ];
        let counts = searches.map(|(index, kind)| index.candidates(words, kind).comparisons());
        counts.into_iter().fold(0, usize::saturating_add)
    }

    /// The ruling on one part. A wrapper has none, unless a deny or ask rule names it.
    fn part(&self, kind: &PartKind) -> Option<Ruling> {
        let default = self.policy.command_default();
        let by_default = |why: &str| {
            Ruling::without_rule(default, format!("{why}, and commands.default is {default}"))
        };
        Some(match kind {
            PartKind::Wrapper(words) => self.restriction(words, Decision::Allow)?,
            PartKind::Guess(words) => self
                .restriction(words, Decision::Allow)
                .filter(|it| it.decision == Decision::Deny)?,
            PartKind::Command(words) => {
                let rules = self.allow.candidates(words, Match::Certain);
                let allowed = rules.first(|rule| matches_certainly(rule, words));
                let remembered = self.remembered(words).filter(|_| default == Decision::Ask);
                let otherwise = match (allowed, remembered) {
                    (Some(rule), _) => matched(Decision::Allow, rule),
                    (None, Some(ruling)) => ruling,
                    (None, None) => by_default("matches no rule"),
                };
                self.restriction(words, otherwise.decision).unwrap_or(otherwise)
            }
            PartKind::Effect(what) => by_default(what),
            PartKind::Opaque(what)
                if default == Decision::Allow && has_restrictions(self.policy) =>
            {
                Ruling::without_rule(
                    Decision::Ask,
                    format!("cannot be analysed ({what}), so a rule might apply"),
                )
            }
            PartKind::Opaque(what) => by_default(&format!("cannot be analysed ({what})")),
            PartKind::OverLimit if allows_everything(self.policy) => {
                by_default("is too large to analyse")
            }
            PartKind::OverLimit => {
                let limits =
                    format!("{} KiB of text or {MAX_NESTING} levels of nesting", MAX_BYTES >> 10);
                Ruling::without_rule(
                    Decision::Deny,
                    format!("is over {limits}, which a script in a file is not"),
                )
            }
        })
    }

    /// What the deny and ask rules say about a command, if anything. `otherwise` is the decision
    /// that it would get without them.
    ///
    /// A known match with a deny rule denies. A guessed match with either list asks, or denies if
    /// `otherwise` does. A remembered approval answers an ask rule, but never a deny rule.
    fn restriction(&self, words: &[Word], otherwise: Decision) -> Option<Ruling> {
        let find = |decision: Decision, evidence: Evidence| {
            let index = if decision == Decision::Deny { &self.deny } else { &self.ask };
            index
                .candidates(words, Match::Possible)
                .first(|rule| matches_possibly(rule, words, evidence))
        };
        if let Some(rule) = find(Decision::Deny, Evidence::Known) {
            return Some(matched(Decision::Deny, rule));
        }
        let might = |list: Decision| {
            let rule = find(list, Evidence::Guessed)?;
            let reason = format!("might match `{rule}` in commands.{list}");
            Some(Ruling::by_rule(otherwise.max(Decision::Ask), rule, reason))
        };
        let asking = || {
            find(Decision::Ask, Evidence::Known)
                .map(|rule| matched(Decision::Ask, rule))
                .or_else(|| might(Decision::Ask))
        };
        let asking = asking().map(|ruling| {
            self.remembered(words).filter(|_| ruling.decision == Decision::Ask).unwrap_or(ruling)
        });
        might(Decision::Deny).or(asking)
    }

    fn remembered(&self, words: &[Word]) -> Option<Ruling> {
        let rule = self
            .remembered
            .candidates(words, Match::Certain)
            .first(|rule| matches_certainly(rule, words))?;
        Some(Ruling::by_rule(Decision::Allow, rule, format!("was approved as `{rule}`")))
    }
}

fn allows_everything(policy: &Policy) -> bool {
    policy.command_default() == Decision::Allow && !has_restrictions(policy)
}

fn has_restrictions(policy: &Policy) -> bool {
    [Decision::Deny, Decision::Ask].iter().any(|it| policy.command_rules(*it).next().is_some())
}

/// The judgement on a request that was given up on before the rules were applied.
fn unjudged(part: String, decision: Decision, reason: String) -> Judgement {
    Judgement {
        decision,
        analysed: false,
        parts: vec![Finding { part, decision, rule: None, reason }],
    }
}

fn matched(decision: Decision, rule: &CommandRule) -> Ruling {
    Ruling::by_rule(decision, rule, format!("matches `{rule}` in commands.{decision}"))
}
