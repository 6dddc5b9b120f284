//! Asks the person at the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};

use async_trait::async_trait;
use nix::sys::termios::{FlushArg, tcflush};
use tollrun::gate::{GateError, Proposal, Question};
use tollrun::scrub::Secrets;
use tollrun::{Answer, Approver};

use crate::print::text::visible;
use crate::print::view;
use crate::process::limits;

const NO_TERMINAL: &str = "there is no terminal to ask on, so pass --approve to allow it";
const NO_TERMINAL_FOR_A_HOST: &str =
    "there is no free terminal to ask on, and --approve does not answer for hosts";

pub(crate) struct TerminalApprover {
    /// Whether `--approve` has answered yes in advance.
    pub(crate) has_approved: bool,
    /// Whether the command gets what is typed, once it runs.
    pub(crate) command_has_the_keyboard: bool,
}

#[async_trait]
impl Approver for TerminalApprover {
    async fn approve(&self, proposal: &Proposal, question: &Question) -> Result<Answer, GateError> {
        let is_about_a_host = question.host.is_some();
        if self.has_approved && !is_about_a_host {
            return Ok(Answer::Once);
        }
        // A refusal of a host would be remembered, and a later call in the session may have a terminal.
        let nobody_to_ask = || {
            if is_about_a_host {
                Err(NO_TERMINAL_FOR_A_HOST.into())
            } else {
                Ok(Answer::Refuse(NO_TERMINAL.into()))
            }
        };
        // A program that pipes all of tollrun's streams may have a terminal that nobody watches.
        if !(io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal())
            || is_about_a_host && self.command_has_the_keyboard
        {
            return nobody_to_ask();
        }
        let prompt = prompt(proposal, question)?;
        let (sender, typed) = tokio::sync::oneshot::channel();
        // Opening the terminal can block too, so the thread does that as well.
        limits::start_thread(move || {
            drop(sender.send(open_terminal().map(|terminal| ask(&terminal, &prompt))));
        })?;
        let Some(typed) = typed.await?.transpose()? else {
            return nobody_to_ask();
        };
        let is_yes = typed.ends_with('\n') && ["y", "yes"].contains(&&*typed.trim().to_lowercase());
        Ok(if is_yes { Answer::Once } else { Answer::Refuse("the answer was no".into()) })
    }
}

/// Opens the controlling terminal, unless this process is in the background, where reading from the
/// terminal would stop it.
fn open_terminal() -> Option<File> {
    let terminal = File::options().read(true).write(true).open("/dev/tty").ok()?;
    (nix::unistd::tcgetpgrp(&terminal) == Ok(nix::unistd::getpgrp())).then_some(terminal)
}

fn prompt(proposal: &Proposal, question: &Question) -> Result<String, GateError> {
    let verb = if question.host.is_some() { "this is running:" } else { "run" };
    let mut lines = vec![format!("tollrun: in {}, {verb}", proposal.directory().path().display())];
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
    // Anything that was typed before the question appeared is discarded, as it is no answer.
    tcflush(terminal, FlushArg::TCIFLUSH)?;
    terminal.write_all(prompt.as_bytes())?;
    let mut typed = String::new();
    BufReader::new(terminal.take(4096)).read_line(&mut typed).map(|_| typed)
}
