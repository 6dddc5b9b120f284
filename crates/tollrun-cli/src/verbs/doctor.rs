//! `tollrun doctor`: what this host can enforce, and whether the policy, the state and the agents' set-ups are sound.

use std::path::{self, Path};

use nix::unistd::{AccessFlags, access};
use tollrun::completion::{Reason, Sandbox};
use tollrun::egress::Token;
use tollrun::ledger::Depth;
use tollrun::sandbox::{Check, Diagnosis, SandboxSpawner};
use tollrun::spawn::Launch;
use tollrun::{AllowAll, Policy, Request};

use crate::args::{DoctorArgs, PolicyArgs, StateArgs};
use crate::from_flags;
use crate::print::text;
use crate::process::{exit_status, stdio};

const DAMAGE_REMEDY: &str = "restore the whole state directory, or go on: what is hurt gives an \
    error, and `tollrun gc` removes it in time";

pub(crate) async fn run(args: DoctorArgs, state: &StateArgs) -> anyhow::Result<u8> {
    let directory = state.directory()?;
    let mut diagnosis = SandboxSpawner::new(&directory).diagnose().await;
    let policy = from_flags::policy::load(&PolicyArgs { policy: args.policy, sandbox: None }, None);
    diagnosis.checks.push(check_policy(&policy));
    diagnosis.checks.extend(policy.ok().and_then(check_credentials));
    // The trials keep their caches in the state directory, so that may be why none has worked.
    let unwritable = match diagnosis.sandbox {
        Sandbox::None => check_for_an_unwritable(&path::absolute(directory)?),
        _ => None,
    };
    let verdict = match diagnosis.sandbox {
        Sandbox::Full => "Commands run in the full tier.",
        Sandbox::Landlock => "Commands run in the landlock tier.",
        _ if unwritable.is_some() => "Commands fail until the state directory can be written.",
        _ => "Commands are denied, unless they are run with --sandbox none.",
    };
    diagnosis.checks.push(match unwritable {
        Some(check) => check,
        None => check_state(state).await,
    });
    diagnosis.checks.extend(super::setup::checks().await);
    let text = if args.json { text::json_line(&diagnosis)? } else { report(&diagnosis, verdict) };
    stdio::print(text).await?;
    Ok(if diagnosis.sandbox == Sandbox::None { exit_status::DENIED } else { 0 })
}

fn check_policy(loaded: &anyhow::Result<Policy>) -> Check {
    match loaded {
        Ok(policy) => {
            let source = policy.source().map(|file| format!("is read from {file:?}"));
            let source = source.unwrap_or_else(|| "is the default, as there is no file".to_owned());
            let lines: Vec<&str> = [source.as_str()].into_iter().chain(policy.notes()).collect();
            Check::new("policy", &lines.join("\n"), None)
        }
        Err(error) => Check::new(
            "policy",
            Reason::from_error(error.as_ref()).as_str(),
            Some("mend it; until then nothing runs"),
        ),
    }
}

/// It gives `None` if the policy has no credentials.
fn check_credentials(policy: Policy) -> Option<Check> {
    policy.credentials().next()?;
    Some(match read_tokens(policy) {
        Ok(()) => Check::new("tokens", "can be used for each of the policy's credentials", None),
        Err(error) => Check::new(
            "tokens",
            Reason::from_error(error.as_ref()).as_str(),
            Some("do as that says; until then nothing runs"),
        ),
    })
}

fn read_tokens(policy: Policy) -> anyhow::Result<()> {
    for value in Launch::new(Request::shell(""), policy, ".").credentials()? {
        // The key only decides the placeholder, which is not used here.
        Token::new(value.name(), value.expose().unwrap_or_default(), &[0; 32])?;
    }
    Ok(())
}

/// It gives `None` if the directory can be written, or can be made.
fn check_for_an_unwritable(directory: &Path) -> Option<Check> {
    let existing = directory.ancestors().find(|it| it.symlink_metadata().is_ok())?;
    let errno = access(&existing.join("."), AccessFlags::W_OK).err()?;
    let remedy =
        "make that a directory which this user can write, or set TOLLRUN_STATE_DIR to another";
    let detail = format!("cannot be written in {existing:?}: {}", errno.desc());
    Some(Check::new("state", &detail, Some(remedy)))
}

async fn check_state(state: &StateArgs) -> Check {
    let find = async {
        let runner = state.builder(AllowAll)?.build();
        let in_the_ledger = runner.find_damage(Depth::Thorough).await?;
        anyhow::Ok([in_the_ledger, runner.find_damaged_output().await?].concat())
    };
    match find.await {
        Ok(damage) if damage.is_empty() => Check::new("state", "is sound", None),
        Ok(damage) => {
            let lines: Vec<&str> = damage.iter().map(Reason::as_str).collect();
            Check::new("state", &lines.join("\n"), Some(DAMAGE_REMEDY))
        }
        Err(error) => Check::new(
            "state",
            Reason::from_error(error.as_ref()).as_str(),
            Some("do as that says, and try again"),
        ),
    }
}

fn report(diagnosis: &Diagnosis, verdict: &str) -> String {
    let checks: String = diagnosis.checks.iter().map(lines).collect();
    format!("{checks}\n{verdict}\n")
}

fn lines(Check { name, ok, detail, remedy, .. }: &Check) -> String {
    let mark = if *ok { "ok" } else { "no" };
    let remedy = remedy.as_ref().map(|remedy| format!("{:14}remedy: {remedy}\n", ""));
    let detail: Vec<String> = detail.split('\n').map(text::visible).collect();
    let detail = detail.join(&format!("\n{:14}", ""));
    format!("{mark}  {name:10}{detail}\n{}", remedy.unwrap_or_default())
}
