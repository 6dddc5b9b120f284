//! Adds a command whose words are known, and finds the commands that it runs in turn.

use super::analysis::{Analysis, Parsed, PartKind, Role, Stop};
use super::builtins::is_safe_option;
use super::syntax::is_keyword;
use super::word::{self, Word};
use super::wrappers::with_placeholder;

/// A program in one of these is trusted to be what its name says: `/usr/bin/git` is `git`.
const SYSTEM_DIRECTORIES: [&str; 5] =
    ["/usr/bin/", "/bin/", "/usr/local/bin/", "/usr/sbin/", "/sbin/"];

/// The program's name, if it is a bare name or lies in a system directory. Any other path, such as
/// `./git`, could be a file that an earlier command made.
pub(crate) fn trusted_name(program: &str) -> Option<&str> {
    let name = SYSTEM_DIRECTORIES.iter().find_map(|it| program.strip_prefix(it)).unwrap_or(program);
    (!name.contains('/')).then_some(name)
}

pub(crate) fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

impl Analysis {
    pub(super) fn command(&mut self, words: &[Word], text: &str) {
        self.attempt(text, |analysis| {
            let Some((first, arguments)) = words.split_first() else { return Ok(()) };
            let program = match first {
                Word::Fixed(program) => program,
                // Such as `~/bin/tool`: no allow rule matches it, and a deny rule may.
                Word::Partial { end, several: false, .. } if end.contains('/') => {
                    &format!("…{end}")
                }
                _ => return Err(Stop::Opaque("a program that is chosen when it runs")),
            };
            if is_keyword(program)
                || program.contains('=')
                || program.contains('[') && !program.starts_with('[')
            {
                return Err(Stop::Opaque("this form of command"));
            }
            let named = || [&[Word::Fixed(program.clone())], arguments].concat();
            let index = analysis.parts.len();
            analysis.add(text, PartKind::Command(named()));
            if analysis.look_inside(base_name(program), arguments)? == Role::OnlyWraps
                && trusted_name(program).is_some()
            {
                analysis.parts[index].kind = PartKind::Wrapper(named());
            }
            Ok(())
        });
    }

    pub(super) fn inner_command(&mut self, words: &[Word]) {
        let text = word::join(words);
        // After `time` it is still a keyword, and the parser has not read it as one.
        if words.first().and_then(Word::fixed) == Some("[[") {
            self.add(&text, PartKind::Opaque("this form of [["));
        }
        self.command(words, &text);
    }

    /// Adds the parts that a program runs in turn.
    fn look_inside(&mut self, name: &str, arguments: &[Word]) -> Parsed<Role> {
        match name {
            "sh" | "bash" | "dash" => self.shell(arguments),
            // These shells have other languages, so the analysis may miss something. What it finds
            // can still deny the command, but the shell itself needs an allow rule too.
            "zsh" | "ksh" | "mksh" | "ash" | "rbash" | "csh" | "tcsh" | "fish" => {
                self.shell(arguments).map(|_| Role::Acts)
            }
            "find" => self.find(arguments).map(|()| Role::Acts),
            _ => match self.wrapper(name, arguments)? {
                Some(role) => Ok(role),
                None => self.builtin(name, arguments),
            },
        }
    }

    /// Adds the parts of a shell's `-c` text. A script file is not read.
    fn shell(&mut self, mut arguments: &[Word]) -> Parsed<Role> {
        let (unknown, mut has_text) = (Stop::Opaque("what this shell would run"), false);
        loop {
            let (first, rest) = arguments.split_first().ok_or(unknown)?;
            arguments = rest;
            match first.fixed().ok_or(unknown)? {
                "--version" | "--help" => return Ok(Role::Acts),
                "--norc" | "--noprofile" => {}
                option if option.starts_with(['-', '+']) => {
                    let letters =
                        option.strip_prefix('-').filter(|it| !it.is_empty()).ok_or(unknown)?;
                    if !letters.chars().all(|letter| "ceuxlno".contains(letter)) {
                        return Err(unknown);
                    }
                    has_text |= letters.contains('c');
                    for _ in letters.matches('o') {
                        let (name, rest) = arguments.split_first().ok_or(unknown)?;
                        arguments = is_safe_option(name).then_some(rest).ok_or(unknown)?;
                    }
                }
                text if has_text => {
                    self.script(text);
                    return Ok(Role::OnlyWraps);
                }
                _script if first.could_be_a_stream() => return Err(unknown),
                _script => return Ok(Role::Acts),
            }
        }
    }

    /// Adds the commands of `find`'s `-exec` and similar actions.
    fn find(&mut self, mut arguments: &[Word]) -> Parsed {
        let starts =
            |word: &Word| ["-exec", "-execdir", "-ok", "-okdir"].iter().any(|it| word.could_be(it));
        while let Some(start) = arguments.iter().position(starts) {
            let (action, rest) = (&arguments[start], &arguments[start + 1..]);
            // If a word such as `"$d"` were an action, the next would be its program. None has the name of
            // an option.
            let is_no_program = |word: &Word| {
                word.fixed().is_some_and(|it| {
                    it.starts_with(['-', '(', ')', '!']) && !it.contains(['/', '{'])
                })
            };
            if action.is_single()
                && action.fixed().is_none()
                && rest.first().is_none_or(is_no_program)
            {
                arguments = rest;
                continue;
            }
            let ends = |index: &usize| {
                let after_files = || *index > 0 && rest[index - 1].fixed() == Some("{}");
                rest[*index].could_be(";") || rest[*index].could_be("+") && after_files()
            };
            let end = (0..rest.len()).find(ends);
            match (action, end) {
                // If another action appears before the end, the first may be only the value of an
                // option, as in `-name -exec`. That is too unclear to follow.
                (Word::Fixed(_), Some(end))
                    if rest[end].fixed().is_some() && !rest[..end].iter().any(starts) =>
                {
                    self.inner_command(&with_placeholder(&rest[..end], "{}"));
                    arguments = &rest[end + 1..];
                }
                // An action needs its `;` or `+`, so without one `find` runs nothing.
                (_, None) if action.is_single() => return Ok(()),
                _ => return Err(Stop::Opaque("what this `find` would run")),
            }
        }
        Ok(())
    }
}
