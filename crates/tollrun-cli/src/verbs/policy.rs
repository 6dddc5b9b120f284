//! `tollrun policy`: lists the rules in force, writes a starter policy, or prints the schema.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tollrun::config::{Grant, GrantFile, Scope};
use tollrun::{Policy, Stream};

use crate::args::{PolicyVerb, RulesArgs, ServiceArgs};
use crate::from_flags;
use crate::print::{notes, rules, text};
use crate::process::stdio;

pub(crate) async fn run(args: RulesArgs) -> anyhow::Result<u8> {
    let text = match args.verb {
        None => {
            let (policy, grants) = in_force(&args.service).await?;
            let rules = rules::with_origins(&policy, &grants);
            if args.json {
                rules.iter().map(text::json_line).collect::<Result<_, _>>()?
            } else {
                rules::table(&rules)
            }
        }
        Some(PolicyVerb::Init { file }) => init(file)?,
        Some(PolicyVerb::Show(args)) => {
            let (policy, grants) = in_force(&args).await?;
            rules::as_a_file(&policy, &grants)
        }
        Some(PolicyVerb::Schema) => Policy::json_schema(),
    };
    stdio::print(text).await.map(|()| 0)
}

/// The policy without its grants, and those. It also prints the policy's notes.
async fn in_force(args: &ServiceArgs) -> anyhow::Result<(Policy, Vec<(Scope, Grant)>)> {
    let policy = from_flags::policy::loader(&args.policy, None).load_without_grants()?;
    stdio::write(Stream::Stderr, policy.notes().map(notes::line).collect::<String>()).await?;
    let workspace = args.workspace.as_deref().unwrap_or(Path::new("."));
    Scope::workspace(workspace)?;
    let file = tollrun::default_config_dir()
        .filter(|_| args.policy.policy.is_none())
        .map(GrantFile::in_directory);
    Ok((policy, file.map(|file| file.in_force(workspace)).transpose()?.unwrap_or_default()))
}

fn init(file: Option<PathBuf>) -> anyhow::Result<String> {
    let path = file
        .or_else(tollrun::default_policy_file)
        .context("there is no home directory; name a file")?;
    if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
        bail!("{path:?} would be read as JSON; name a .toml file");
    }
    if path.symlink_metadata().is_ok() {
        bail!("{path:?} exists already; edit it, or name another file");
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
