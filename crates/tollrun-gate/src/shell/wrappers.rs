//! Programs that run the rest of their arguments as a command.

use super::analysis::{Analysis, Parsed, Role, Stop};
use super::word::Word;

#[derive(Clone, Copy)]
struct Wrapper {
    name: &'static str,
    /// Options without a value.
    switches: &'static [&'static str],
    /// Options that take a value.
    options: &'static [&'static str],
    /// Words between the options and the command.
    operands: usize,
    role: Role,
}

const fn wrapper(
    name: &'static str,
    switches: &'static [&str],
    options: &'static [&str],
) -> Wrapper {
    Wrapper { name, switches, options, operands: 0, role: Role::OnlyWraps }
}

/// A wrapper that does more than run its command, such as changing the user or writing a file.
const fn needing_a_rule(wrapper: Wrapper, operands: usize) -> Wrapper {
    Wrapper { operands, role: Role::Acts, ..wrapper }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("env", &["-i", "--ignore-environment"], &["-u", "--unset", "-C", "--chdir"]),
    wrapper("nice", &[], &["-n", "--adjustment"]),
    wrapper("ionice", &["-t"], &["-c", "-n"]),
    wrapper("nohup", &[], &[]),
    wrapper("setsid", &["-f", "-w", "--fork", "--wait"], &[]),
    wrapper("stdbuf", &[], &["-i", "-o", "-e"]),
    wrapper("time", &["-p", "-v"], &[]),
    wrapper("command", &["-p"], &[]),
    wrapper("builtin", &[], &[]),
    wrapper("exec", &[], &[]),
    wrapper(
        "xargs",
        &["-0", "-r", "-t", "-x", "--null", "--no-run-if-empty", "--verbose"],
        &[
            "-n",
            "-P",
            "-L",
            "-d",
            "-I",
            "-a",
            "-s",
            "--arg-file",
            "--delimiter",
            "--max-args",
            "--max-procs",
        ],
    ),
    Wrapper {
        operands: 1,
        ..wrapper(
            "timeout",
            &["-v", "--foreground", "--preserve-status"],
            &["-k", "-s", "--kill-after", "--signal"],
        )
    },
    needing_a_rule(wrapper("sudo", &["-n", "-E", "-H"], &["-u", "-g"]), 0),
    needing_a_rule(wrapper("doas", &["-n"], &["-u"]), 0),
    needing_a_rule(wrapper("busybox", &[], &[]), 0),
    needing_a_rule(wrapper("strace", &["-f", "-c"], &["-e", "-o"]), 0),
    needing_a_rule(wrapper("flock", &["-n", "-s", "-x"], &["-w"]), 1),
    needing_a_rule(wrapper("chroot", &[], &[]), 1),
    needing_a_rule(wrapper("taskset", &["-c"], &[]), 1),
];

const UNKNOWN: Stop = Stop::Opaque("this wrapper's options");

impl Analysis {
    /// Adds the command that a wrapper runs. Returns `None` if the program is no known wrapper.
    pub(super) fn wrapper(&mut self, name: &str, arguments: &[Word]) -> Parsed<Option<Role>> {
        let Some(wrapper) = WRAPPERS.iter().find(|wrapper| wrapper.name == name) else {
            return Ok(None);
        };
        let first = arguments.first().and_then(Word::fixed);
        if matches!(
            (name, first),
            ("command", Some("-v" | "-V")) | (_, Some("--version" | "--help"))
        ) {
            return Ok(Some(Role::Acts));
        }
        let (mut command, placeholder) = wrapper.skip_options(arguments)?;
        let options = &arguments[..arguments.len() - command.len()];
        if name == "env" && options.iter().any(may_unset_path) {
            // Without `PATH`, bash also looks for programs in the current directory.
            self.export("PATH");
        }
        while let ("env" | "sudo", [first, rest @ ..]) = (name, command)
            && let Some((variable, _)) = first.start().split_once('=').filter(|_| first.is_single())
        {
            self.export(variable);
            command = rest;
        }
        if command.first().is_some_and(|program| program.start().starts_with('-')) {
            return Err(UNKNOWN);
        }
        match (name, placeholder) {
            // Without a command, `exec` only applies its redirections, which are parts already.
            ("exec", _) if command.is_empty() => return Ok(Some(Role::OnlyWraps)),
            _ if command.is_empty() => return Ok(Some(Role::Acts)),
            // A later option can cancel the placeholder, so words may be added either way.
            ("xargs", Some(mark)) => {
                self.inner_command(&[with_placeholder(command, &mark), vec![Word::Any]].concat());
            }
            ("xargs", None) => self.inner_command(&[command, &[Word::Any]].concat()),
            _ => self.inner_command(command),
        }
        Ok(Some(wrapper.role))
    }
}

impl Wrapper {
    /// Takes the switches off the start of a word such as `-0rn1`, which leaves `-n1`.
    fn after_a_cluster(&self, text: &str) -> String {
        let is_a_switch = |letter: char| self.switches.contains(&format!("-{letter}").as_str());
        format!("-{}", text[1..].trim_start_matches(is_a_switch))
    }

    /// Returns the wrapped command, and the placeholder that `xargs -I` names.
    fn skip_options<'a>(&self, mut words: &'a [Word]) -> Parsed<(&'a [Word], Option<String>)> {
        let mut placeholder = None;
        while let [first, rest @ ..] = words
            && first.start().starts_with('-')
        {
            let text = first.fixed().filter(|it| *it != "-").ok_or(UNKNOWN)?;
            words = rest;
            if text == "--" {
                break;
            } else if self.switches.contains(&text)
                || self.name == "nice" && text[1..].parse::<u8>().is_ok()
            {
                continue;
            }
            let text = &*self.after_a_cluster(text);
            if text == "-" {
                continue;
            }
            let (option, attached) = match text.strip_prefix("--") {
                Some(_) => {
                    text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)))
                }
                None => text
                    .split_at_checked(2)
                    .map(|(name, value)| (name, Some(value).filter(|it| !it.is_empty())))
                    .ok_or(UNKNOWN)?,
            };
            let value = match (attached, words) {
                _ if !self.options.contains(&option) => return Err(UNKNOWN),
                (Some(value), _) => Some(value),
                (None, [value, rest @ ..]) if value.is_single() => {
                    words = rest;
                    value.fixed()
                }
                _ => return Err(UNKNOWN),
            };
            if option == "-I" {
                placeholder =
                    Some(value.filter(|mark| !mark.is_empty()).ok_or(UNKNOWN)?.to_owned());
            }
        }
        let (operands, command) = words.split_at(self.operands.min(words.len()));
        if operands.iter().all(|it| it.is_single() && !it.could_be_an_option()) {
            Ok((command, placeholder))
        } else {
            Err(UNKNOWN)
        }
    }
}

fn may_unset_path(option: &Word) -> bool {
    option.fixed().is_none_or(|it| {
        it.starts_with("-i")
            || matches!(it, "--ignore-environment" | "PATH" | "-uPATH" | "--unset=PATH")
    })
}

/// The words as they are after `find` or `xargs` has replaced `mark` with something unknown.
pub(super) fn with_placeholder(words: &[Word], mark: &str) -> Vec<Word> {
    let replace = |word: &Word| match word.fixed().map(|text| text.split_once(mark)) {
        Some(None) => word.clone(),
        Some(Some((start, _))) => {
            Word::Partial { start: start.to_owned(), end: String::new(), several: true }
        }
        None => Word::Any,
    };
    words.iter().map(replace).collect()
}
