//! `tollrun policy`: writes a starter policy, shows the one in force, or prints the schema.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tollrun::policy::{PathRule, Preset};
use tollrun::sandbox::built_in_paths;
use tollrun::spawn::built_in_variables;
use tollrun::{Policy, Stream};

use crate::args::{PolicyArgs, PolicyVerb};
use crate::print::{notes, text};
use crate::process::stdio;
use crate::setup::policy::{is_absent, load};

pub(crate) async fn run(verb: PolicyVerb) -> anyhow::Result<u8> {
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

/// The policy as a policy file with the same effect, and the built-in lists as comments.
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
