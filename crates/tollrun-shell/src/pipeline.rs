//! Finds out which stage of a text's last pipeline has failed.
//!
//! A pipeline's status is that of its last stage, so `make | tail` succeeds although `make` has failed.
//! Only bash knows the other statuses. It is asked for them by a line that is added to the text.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::quoting::quote;

/// This starts the line with the statuses, in the file that the shell appends to.
const MARK: &str = "stages";
/// A stage that dies of SIGPIPE was only cut short by the next, as `yes` is by `head`.
const BROKEN_PIPE: u8 = 128 + 13;
/// With status 1, these only say that nothing matched, or that two files differ.
const SEARCHES: [&str; 8] = ["grep", "egrep", "fgrep", "rg", "pgrep", "diff", "cmp", "which"];
const SHOWN_CHARACTERS: usize = 80;

/// The pipeline in which some shell text ends.
#[derive(Clone, PartialEq, Eq)]
pub struct Pipeline {
    stages: Vec<String>,
}

impl Pipeline {
    /// It gives `None` unless the text plainly ends in a pipeline, which has run if the text succeeds.
    pub fn at_the_end_of(text: &str) -> Option<Self> {
        let stages = text.contains('|').then(|| Scanner::new(text).last_pipeline())??;
        let is_plain = |stage: &&str| !stage.is_empty() && !stage.starts_with("! ");
        (stages.len() > 1 && stages.iter().all(is_plain))
            .then(|| Self { stages: stages.into_iter().map(str::to_owned).collect() })
    }

    /// The same text for bash, which then appends the stages' statuses to `file`. It gives `None` if that
    /// path is not UTF-8.
    pub fn reporting(text: &str, file: &Path) -> Option<String> {
        let file = String::from_utf8(quote(file.as_os_str().as_bytes())).ok()?;
        Some(format!(
            "{text}\n{{ __tollrun_stages=(\"$?\" \"${{PIPESTATUS[@]}}\"); \
             builtin echo {MARK} \"${{__tollrun_stages[@]}}\" >>{file} || builtin :; \
             builtin exit \"$__tollrun_stages\"; }} 2>/dev/null"
        ))
    }

    /// Takes the statuses off the start of what the shell has `appended`. It gives a note if the text has
    /// succeeded although a stage has failed.
    pub fn note(&self, appended: &mut &[u8]) -> Option<String> {
        let rest = appended.strip_prefix(MARK.as_bytes())?;
        let (line, rest) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
        *appended = &rest[1..];
        let statuses = str::from_utf8(line).ok()?.split_whitespace().map(|it| it.parse().ok());
        let statuses: Vec<u8> = statuses.collect::<Option<_>>()?;
        let statuses = statuses.strip_prefix(&[0]).filter(|it| it.len() == self.stages.len())?;
        let has_failed = |&(stage, &status): &(&String, &u8)| {
            let program = stage.split_whitespace().next().unwrap_or_default();
            status != 0 && status != BROKEN_PIPE && (status != 1 || !SEARCHES.contains(&program))
        };
        let (stage, status) = self.stages.iter().zip(statuses).find(has_failed)?;
        // Some programs exit with an error of their own when their reader has had enough.
        let is_cut = self.stages.iter().any(|it| it.split_whitespace().next() == Some("head"));
        let cause = if is_cut { ", perhaps only because `head` stopped reading" } else { "" };
        Some(format!(
            "`{}` failed with status {status}{cause}, but a pipeline's status is that of its last \
             stage; `set -o pipefail` makes such a failure count",
            shortened(stage)
        ))
    }
}

/// The stages are left out, because they may hold secrets.
impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").finish_non_exhaustive()
    }
}

/// The stage as it is, or else its first word. Any other cut could leave a part of a secret, which could
/// no longer be scrubbed.
fn shortened(stage: &str) -> String {
    if stage.chars().count() <= SHOWN_CHARACTERS && !stage.contains('\n') {
        return stage.to_owned();
    }
    let first = stage.split_whitespace().next().filter(|word| !word.contains(['=', '"', '\'']));
    format!("{} …", first.filter(|word| word.len() <= SHOWN_CHARACTERS).unwrap_or_default())
}

/// Splits text at the operators outside quotes and parentheses. It only names stages, so where it is
/// unsure it gives up.
struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// What closes each quote or parenthesis that is open.
    closers: Vec<char>,
    /// The delimiters of the here-documents whose bodies start on the next line.
    here_documents: Vec<&'a str>,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, at: 0, closers: Vec::new(), here_documents: Vec::new() }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn last_pipeline(mut self) -> Option<Vec<&'a str>> {
        // A pipeline after `||` may not have run, and one before `&` has no statuses yet.
        let (mut last, mut stages, mut is_optional) = (None, Vec::new(), false);
        loop {
            let (command, operator) = self.next_command()?;
            let goes_on = command.is_empty() && operator == "\n";
            if !goes_on && (!command.is_empty() || !stages.is_empty()) {
                stages.push(command);
            }
            if !goes_on && !operator.starts_with('|') || operator == "||" {
                if !stages.is_empty() {
                    last = Some(std::mem::take(&mut stages))
                        .filter(|_| !is_optional && operator != "&");
                    is_optional = operator == "||";
                }
                if operator.is_empty() {
                    return last.filter(|_| !is_optional);
                }
                // Text that ends here is incomplete, and the added line must not complete it.
                last = last.filter(|_| operator != "&&");
            }
        }
    }

    /// Gives the next command and the operator after it, which is empty at the end.
    fn next_command(&mut self) -> Option<(&'a str, &'a str)> {
        let (start, mut end) = (self.at, self.at);
        while let Some(character) = self.rest().chars().next() {
            let before = self.text[..self.at].chars().next_back();
            let is_a_redirection =
                matches!(before, Some('<' | '>')) || self.rest().starts_with("&>");
            let operator = ["&&", "||", "|&", "|", "&", ";", "\n"]
                .into_iter()
                .find(|it| self.rest().starts_with(it));
            if let Some(operator) =
                operator.filter(|_| self.closers.is_empty() && !is_a_redirection)
            {
                self.at += operator.len();
                if operator == "\n" {
                    self.skip_here_documents()?;
                }
                return Some((self.text[start..end].trim(), operator));
            }
            let is_quoted = self.closers.last() == Some(&'"');
            if character == '#' && !is_quoted && before.is_none_or(|it| " \t\n;&|(".contains(it)) {
                self.at += self.rest().find('\n').unwrap_or(self.rest().len());
            } else {
                self.skip(character, is_quoted, before == Some('$'))?;
                end = self.at;
            }
        }
        (self.closers.is_empty() && self.here_documents.is_empty())
            .then(|| (self.text[start..end].trim(), ""))
    }

    /// Moves past the character, and past whatever it escapes or quotes.
    fn skip(&mut self, character: char, is_quoted: bool, follows_a_dollar: bool) -> Option<()> {
        self.at += character.len_utf8();
        match character {
            // A continued line at the very end would take in the line that is added.
            '\\' => {
                self.at += self.rest().chars().next().filter(|_| self.rest() != "\n")?.len_utf8();
            }
            _ if self.closers.last() == Some(&character) => drop(self.closers.pop()),
            '"' | '`' => self.closers.push(character),
            '(' if !is_quoted || follows_a_dollar => self.closers.push(')'),
            '{' if follows_a_dollar => self.closers.push('}'),
            _ if is_quoted => {}
            '\'' => {
                let (inside, _) = self.rest().split_once('\'')?;
                (!follows_a_dollar || !inside.ends_with('\\'))
                    .then(|| self.at += inside.len() + 1)?;
            }
            '\n' => self.skip_here_documents()?,
            '<' if self.rest().starts_with("<<") => self.at += 2,
            '<' if self.rest().starts_with('<') => {
                let word = self.rest()[1..].trim_start_matches(['-', ' ', '\'', '"', '\\']);
                let length =
                    word.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(word.len());
                self.here_documents.push(&word[..length]);
                self.at += 1;
            }
            _ => {}
        }
        Some(())
    }

    fn skip_here_documents(&mut self) -> Option<()> {
        for delimiter in std::mem::take(&mut self.here_documents) {
            loop {
                let line = self.rest().split_inclusive('\n').next()?;
                self.at += line.len();
                if line.trim_start_matches('\t').trim_end_matches('\n') == delimiter {
                    break;
                }
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_pipeline_is_split_into_its_stages() {
        for (text, stages) in [
            ("cd a && make 2>&1 | tail -1;\n", "make 2>&1,tail -1"),
            ("a '|' \"$(b | c)\" |& d \\| |\n e # | f", "a '|' \"$(b | c)\",d \\|,e"),
            ("cat >f <<'E'\n| it's\nE\n(a; b) | c", "(a; b),c"),
            ("python - <<E | tail\n1 | 2\nE", "python - <<E,tail"),
        ] {
            assert_eq!(Pipeline::at_the_end_of(text).unwrap().stages.join(","), stages);
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        let texts = [
            "a | b; c",
            "a | b &",
            "a || b | c",
            "! a | b",
            "a |",
            "a | b &&",
            "a | b ||",
            "a | b \\",
            "a | 'b",
            "a | b <<E\nc",
            "a >| b",
            "a || b",
            "a |\n",
        ];
        for text in texts {
            assert_eq!(Pipeline::at_the_end_of(text), None, "{text}");
        }
    }
}
