//! Asks the person at the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};

use async_trait::async_trait;
use nix::sys::termios::{FlushArg, tcflush};
use tollrun::gate::{GateError, Proposal, Question};
use tollrun::scrub::Secrets;
use tollrun::{Answer, Approver};

use crate::text::visible;
use crate::{limits, view};

pub(crate) struct Person {
    /// With `--approve`.
    pub(crate) has_approved: bool,
}

#[async_trait]
impl Approver for Person {
    async fn approve(&self, proposal: &Proposal, question: &Question) -> Result<Answer, GateError> {
        if self.has_approved {
            return Ok(Answer::Once);
        }
        let Some(terminal) = terminal() else {
            return Ok(Answer::Refuse(
                "there is no terminal to ask on, so pass --approve to allow it".into(),
            ));
        };
        let prompt = prompt(proposal, question)?;
        let (tell, typed) = tokio::sync::oneshot::channel();
        limits::start_thread(move || drop(tell.send(ask(&terminal, &prompt))))?;
        let typed = typed.await??;
        let is_yes = typed.ends_with('\n') && ["y", "yes"].contains(&&*typed.trim().to_lowercase());
        Ok(if is_yes { Answer::Once } else { Answer::Refuse("the answer was no".into()) })
    }
}

/// A program that pipes all of tollrun's streams may have a terminal that nobody is watching. And
/// in the background, reading it would stop this process.
fn terminal() -> Option<File> {
    let is_watched =
        io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal();
    let terminal =
        File::options().read(true).write(true).open("/dev/tty").ok().filter(|_| is_watched)?;
    (nix::unistd::tcgetpgrp(&terminal) == Ok(nix::unistd::getpgrp())).then_some(terminal)
}

fn prompt(proposal: &Proposal, question: &Question) -> Result<String, GateError> {
    let mut lines = vec![format!("tollrun: in {}, run", proposal.directory().path().display())];
    for (name, value) in proposal.request().env() {
        lines.push(format!("  with {}={}", name.display(), value.display()));
    }
    lines.extend(proposal.request().secrets().map(|it| format!("  with the secret {}", it.name())));
    lines.extend(proposal.request().revision().map(|revision| format!("  at {revision}")));
    let command = view::command(&proposal.request().command().into());
    lines.extend(command.split('\n').map(|line| format!("  | {line}")));
    lines.push(question.reason.to_string());
    let prompt: String = lines.iter().map(|line| visible(line) + "\n").collect();
    let values = proposal.request().secrets().filter_map(|it| Some((it.name(), it.expose()?)));
    Ok(Secrets::new(values)?.scrub(&prompt) + "Allow it? [y/N] ")
}

fn ask(mut terminal: &File, prompt: &str) -> io::Result<String> {
    // What was typed before the question is no answer to it.
    tcflush(terminal, FlushArg::TCIFLUSH)?;
    terminal.write_all(prompt.as_bytes())?;
    let mut typed = String::new();
    BufReader::new(terminal.take(4096)).read_line(&mut typed).map(|_| typed)
}
