//! Splits a request into its parts: every command that it would run, and every other effect.
//!
//! The parser is small and strict. It knows the shell syntax that people and models write every
//! day, and reports all else as opaque, because a wrong guess about bash would let a command slip
//! through.
//!
//! It has two halves. `Parser` reads text into words: `lists`, `simple`, `expansions`, `arithmetic`,
//! `redirections`, `here_documents` and `recovery` hold its methods. `Analysis` takes a command whose words are
//! known, and finds what that runs in turn: `commands`, `wrappers`, `builtins`, `variables` and `functions` hold its
//! methods. The two call each other, since text contains commands and a command such as `bash -c` contains text.

mod analysis;
mod arithmetic;
mod builtins;
mod commands;
mod expansions;
mod functions;
mod here_documents;
mod known;
mod lists;
mod parser;
mod recovery;
mod redirections;
mod simple;
mod syntax;
mod variables;
mod word;
mod wrappers;

use tollrun_request::{Command, Request};
use tollrun_shell::ShellState;

use analysis::Analysis;
pub(crate) use analysis::{MAX_BYTES, MAX_NESTING, Part, PartKind};
pub(crate) use commands::{base_name, trusted_name};
use known::Assignments;
pub(crate) use word::Word;

/// The parts of a request and of the functions that it may call, in the order in which they were found.
pub(crate) fn parts(request: &Request, state: Option<&ShellState>) -> Vec<Part> {
    /// Each round learns of more variables whose values change. Texts that people write need two.
    const HOPEFUL_ROUNDS: usize = 3;
    let mut assignments = Assignments::default();
    for _ in 0..HOPEFUL_ROUNDS {
        let analysis = analyse(request, state, assignments);
        match analysis.assignments.next_round(!analysis.parts.iter().any(may_assign_unseen)) {
            Some(next) => assignments = next,
            None => return analysis.parts,
        }
    }
    analyse(request, state, Assignments::trusting_nothing()).parts
}

fn may_assign_unseen(part: &Part) -> bool {
    match &part.kind {
        PartKind::Command(words) => {
            matches!(words.first().and_then(Word::fixed), Some("source" | "."))
        }
        PartKind::Wrapper(_) | PartKind::Effect(_) => false,
        PartKind::Guess(_) | PartKind::Opaque(_) | PartKind::OverLimit => true,
    }
}

fn analyse(request: &Request, state: Option<&ShellState>, assignments: Assignments) -> Analysis {
    let mut analysis = Analysis { assignments, ..Analysis::default() };
    match request.command() {
        Command::Shell(text) => analysis.script(text),
        Command::Argv(words) => {
            let words: Vec<Word> =
                words.iter().map(|it| Word::Fixed(it.to_string_lossy().into())).collect();
            analysis.command(&words, &word::join(&words));
        }
        _ => analysis.add("", PartKind::Opaque("this kind of command")),
    }
    for (name, _) in request.env() {
        analysis.export(&name.to_string_lossy());
    }
    analysis.functions(request, state);
    analysis
}
