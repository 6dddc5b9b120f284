//! Finding the policy, and the verbs that explain it: `policy` and `check`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::Serialize;
use tollrun::gate::{Finding, Judgement};
use tollrun::policy::{CommandRule, Decision, PathRule, Preset};
use tollrun::sandbox::built_in_paths;
use tollrun::spawn::built_in_variables;
use tollrun::{CommandRules, Policy, Stream};

use crate::args::{CheckArgs, PolicyArgs, PolicyVerb};
use crate::{notes, stdio, text};

pub(crate) fn load(args: &PolicyArgs) -> anyhow::Result<Policy> {
    let users = || tollrun::default_policy_file().filter(|path| !is_absent(path));
    let policy = args.policy.clone().or_else(users).map(Policy::load).transpose()?;
    let policy = policy.unwrap_or_default();
    Ok(match args.sandbox {
        Some(tier) => policy.with_tier(tier),
        None => policy,
    })
}

/// A policy that may be there but cannot be read must stop the run, so only a clear "no" counts.
fn is_absent(path: &Path) -> bool {
    let kind = path.symlink_metadata().err().map(|error| error.kind());
    matches!(kind, Some(ErrorKind::NotFound | ErrorKind::NotADirectory))
}

pub(crate) async fn verb(verb: PolicyVerb) -> anyhow::Result<u8> {
    let text = match verb {
        PolicyVerb::Init { file } => init(file)?,
        PolicyVerb::Show(args) => show(&load_with_notes(&args).await?),
        PolicyVerb::Schema => Policy::json_schema(),
    };
    stdio::print(text).await.map(|()| 0)
}

async fn load_with_notes(args: &PolicyArgs) -> anyhow::Result<Policy> {
    let policy = load(args)?;
    stdio::write(Stream::Stderr, policy.notes().map(notes::line).collect::<String>()).await?;
    Ok(policy)
}

fn init(file: Option<PathBuf>) -> anyhow::Result<String> {
    let path = file
        .or_else(tollrun::default_policy_file)
        .context("there is no home directory; name a file")?;
    if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) || !is_absent(&path) {
        bail!("{path:?} exists already, or would be read as JSON; name a new .toml file");
    }
    let starter = format!(
        "# Each key shows its default. Remove its # to change it.\n\n{}",
        Policy::default().to_toml()
    );
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| File::create_new(&path)?.write_all(starter.as_bytes()))
        .with_context(|| format!("cannot write {path:?}"))?;
    Ok(format!("wrote {}\n", text::visible(&path.to_string_lossy())))
}

/// It is itself a policy file, with the same effect.
fn show(policy: &Policy) -> String {
    let source = policy.source().map_or("no file".into(), Path::to_string_lossy);
    let mut lines = vec![format!("# From {source}. A key after a # has its default.\n")];
    lines.push(policy.to_toml());
    for (heading, entries) in [
        (
            "hidden, as is tollrun's state, unless allow_read has it",
            built_in_paths(PathRule::DenyRead),
        ),
        (
            "read-only, as is the policy file, unless unprotect has it",
            built_in_paths(PathRule::DenyWrite),
        ),
        ("inherited", built_in_variables().map(str::to_owned).collect()),
    ] {
        lines.push(format!("# Built in, and {heading}:"));
        lines.extend(entries.chunks(4).map(|row| format!("#   {}", row.join("  "))));
    }
    lines.push("# The presets:".to_owned());
    for preset in Preset::all() {
        let domains: Vec<String> = preset.domains().map(|it| it.to_string()).collect();
        lines.push(format!("#   {preset}: {}", domains.join("  ")));
    }
    lines[0] = text::visible(lines[0].trim_end()) + "\n";
    lines.join("\n") + "\n"
}

#[derive(Serialize)]
struct Checked<'a> {
    #[serde(flatten)]
    judgement: &'a Judgement,
    /// The first part with the strictest decision, and its rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a CommandRule>,
    reason: String,
}

pub(crate) async fn check(args: &CheckArgs) -> anyhow::Result<u8> {
    let policy = load(&args.policy)?;
    let judgement = &CommandRules::judge(&policy, &args.command.request());
    let first = judgement.deciding().next();
    let (part, rule) = (first.map(|it| &*it.part), first.and_then(|it| it.rule.as_ref()));
    let text = if args.json {
        text::json_line(&Checked { judgement, part, rule, reason: judgement.to_string() })?
    } else {
        let line = |Finding { decision, part, reason, .. }: &Finding| {
            text::visible(&format!("  {decision:7}`{part}` {reason}")) + "\n"
        };
        format!("{}\n{}", judgement.decision, judgement.parts.iter().map(line).collect::<String>())
    };
    stdio::print(text).await?;
    Ok(match judgement.decision {
        Decision::Allow => 0,
        Decision::Ask => 2,
        Decision::Deny => 3,
    })
}
