//! Claude Code's permission rules, such as `Read(./.env)` and `Bash(git push *)`.

use super::paths::Root;
use crate::{CommandRule, Decision, PathRule, Policy, PolicyError};

/// Adds the rules of one `permissions` list to a policy.
pub(super) struct PermissionReader<'a> {
    pub(super) policy: &'a mut Policy,
    pub(super) root: &'a Root,
}

impl PermissionReader<'_> {
    pub(super) fn read(&mut self, list: Decision, rules: &[&str]) -> Result<(), PolicyError> {
        let mut unused = 0;
        for rule in rules {
            let is_used = self.permission(list, rule).map_err(|error| {
                PolicyError::new(format!("permissions.{list} has {rule:?}: {error}"))
            })?;
            unused += usize::from(!is_used);
        }
        if unused > 0 {
            let all = rules.len();
            let note = format!("{unused} of {all} rules in permissions.{list} have no effect here");
            self.policy.notes.push(note);
        }
        Ok(())
    }

    /// Adds one rule to the policy. Returns whether the rule has any effect on commands.
    fn permission(&mut self, list: Decision, rule: &str) -> Result<bool, PolicyError> {
        let (tool, content) = match rule.split_once('(') {
            None => (rule, ""),
            Some((tool, rest)) => match rest.strip_suffix(')') {
                Some(content) => (tool.trim(), content.trim()),
                None if list == Decision::Allow => return Ok(false),
                None => {
                    return Err(PolicyError::new("it does not end in `)`; close it".to_owned()));
                }
            },
        };
        let content = content.replace("\\(", "(").replace("\\)", ")");
        let domain = content.strip_prefix("domain:");
        // A leading `!` makes an exception to other rules. Such a rule is left out.
        let is_path = !content.is_empty() && !content.starts_with('!');
        let mut add_paths = |rule: PathRule| {
            self.policy.add_paths(rule, self.root.permission_paths(rule, &content));
        };
        match (list, &*tool.to_ascii_lowercase(), domain) {
            (Decision::Deny, "read", _) if is_path => add_paths(PathRule::DenyRead),
            (Decision::Deny, "edit" | "write", _) if is_path => add_paths(PathRule::DenyWrite),
            (Decision::Allow, "edit", _) if is_path => add_paths(PathRule::AllowWrite),
            (Decision::Deny, "webfetch", Some(domain)) => {
                self.policy.network.denied_domains.push(domain.parse()?);
            }
            (Decision::Allow, "webfetch", Some(domain)) => match domain.parse() {
                Ok(parsed) if domain.contains('.') || domain == "localhost" => {
                    self.policy.network.allowed_domains.push(parsed);
                }
                _ => return Ok(false),
            },
            (Decision::Deny | Decision::Ask, "bash", _) => self.restrict_command(list, &content),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Turns a `Bash(…)` pattern into a command rule, which can only name a command's first words.
    /// If the pattern says more than that, as `git * --force` does, then every command with the
    /// same first words needs approval, and a note says so.
    fn restrict_command(&mut self, list: Decision, pattern: &str) {
        let spaced = pattern.split_whitespace().collect::<Vec<&str>>().join(" ");
        let words = spaced.strip_suffix(":*").or(spaced.strip_suffix(" *")).unwrap_or(&spaced);
        let policy = &mut *self.policy;
        if matches!(words, "" | "*") {
            policy.command_default = policy.command_default.max(list);
            return;
        }
        if let Ok(rule) = words.parse() {
            policy.command_rules[list as usize].push(rule);
            return;
        }
        if let Some(Ok(rule)) = words.strip_suffix('*').map(str::parse::<CommandRule>) {
            // People write `git push*` for `git push *`. After an option or a path, as in
            // `--force*` or `/etc/*`, the star does stand for more.
            let is_word = rule.words().last().is_some_and(|it| it.chars().all(char::is_alphabetic));
            policy.command_rules[list as usize].push(rule.clone());
            if is_word {
                policy.notes.push(format!(
                    "the pattern {pattern:?} in permissions.{list} covers `{rule}`, and no longer \
                     word that starts so"
                ));
                return;
            }
        }
        let is_plain = |word: &&str| format!("program {word}").parse::<CommandRule>().is_ok();
        let start: Vec<&str> = words.split_whitespace().take_while(is_plain).collect();
        let asked = if let Ok(rule) = start.join(" ").parse::<CommandRule>() {
            let asked = format!("every `{rule}`");
            policy.command_rules[Decision::Ask as usize].push(rule);
            asked
        } else {
            policy.command_default = policy.command_default.max(Decision::Ask);
            "every command".to_owned()
        };
        policy.notes.push(format!(
            "the pattern {pattern:?} in permissions.{list} is no command rule, so {asked} needs \
             approval"
        ));
    }
}
