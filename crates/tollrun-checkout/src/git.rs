//! Runs `checkout.sh`, and reads its answer.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::StreamExt;
use tollrun_completion::{Checkout, Exit, Reason, Stream};
use tollrun_policy::{PathRule, Policy};
use tollrun_request::Request;
use tollrun_spawn::{Child, Launch, SpawnError, Spawner};

use crate::{CheckoutError, Stage};

const SCRIPT: &str = include_str!("checkout.sh");
const TIME_LIMIT: Duration = Duration::from_mins(10);
const MOST_REVISION_BYTES: usize = 4096;
/// How much is kept of each of the script's two streams.
const BYTES_KEPT: usize = 8192;
const NOTES: [(&str, &str); 2] = [
    ("submodules", "submodules are empty directories in the checkout"),
    ("pointers", "files in Git LFS are only pointers in the checkout"),
];

/// A commit that has been checked out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tree {
    /// The commit, and whether the work tree had changes of its own.
    pub checkout: Checkout,
    /// The top of the checkout.
    pub root: PathBuf,
    /// What stands for the workspace: the same, unless that is a directory further down.
    pub workspace: PathBuf,
    /// What the checkout lacks, for a person to read.
    pub notes: Vec<String>,
}

impl Stage {
    /// Checks out `revision` of the repository that `workspace` lies in, within ten minutes. Git has
    /// the tier and the rules on reading of `policy`. Dropping the future kills it.
    ///
    /// # Errors
    /// There is no such repository or commit, or git failed.
    pub async fn check_out(
        &self,
        spawner: &dyn Spawner,
        policy: &Policy,
        workspace: &Path,
        revision: &str,
    ) -> Result<Tree, CheckoutError> {
        let unknown = || {
            let shown: String = revision.chars().take(MOST_REVISION_BYTES).collect();
            refused(format!(
                "the revision {shown:?} names no commit; check its spelling, or fetch it"
            ))
        };
        if revision.len() > MOST_REVISION_BYTES || revision.contains('\0') {
            return Err(unknown());
        }
        let spawn_and_run = async {
            match spawner.spawn(self.launch(policy, workspace, revision)).await {
                Ok(child) => Ok(run(child).await),
                Err(SpawnError::Refused(reason)) => Err(CheckoutError::Refused(reason)),
                Err(error) => Err(failed(Reason::from(error.to_string()).with_source(error))),
            }
        };
        let ran = tokio::time::timeout(TIME_LIMIT, spawn_and_run).await;
        let (exit, [answer, complaint]) = ran.map_err(|_| {
            failed(format!("the checkout took over {TIME_LIMIT:?}; check the repository"))
        })??;
        let complaint = String::from_utf8_lossy(&complaint);
        let complaint = complaint.lines().next().unwrap_or("it said nothing");
        match exit {
            Some(Exit::Code(0)) => {
                let stage = self.path.clone();
                let read = tokio::task::spawn_blocking(move || tree_in(&stage, &answer)).await;
                read.map_err(|error| failed(Reason::from_error(&error)))?
            }
            Some(Exit::Code(10)) => Err(refused(format!(
                "{workspace:?} is not in a git work tree ({complaint}); run without a revision"
            ))),
            Some(Exit::Code(11)) => Err(refused(
                "the repository has no commits yet; commit first, or run without a revision",
            )),
            Some(Exit::Code(12)) => Err(unknown()),
            Some(Exit::Code(13)) => Err(refused("running at a revision needs git; install it")),
            _ => Err(failed(format!(
                "git could not check out {revision:?} ({complaint}); it needs git 2.32 or later, and \
                 all of that commit's files fetched"
            ))),
        }
    }

    fn launch(&self, policy: &Policy, workspace: &Path, revision: &str) -> Launch {
        let words = ["/bin/sh", "-c", SCRIPT, "checkout"].map(OsStr::new);
        let request =
            Request::argv(words.into_iter().chain([workspace.as_ref(), revision.as_ref()]));
        let mut own = Policy::default().with_tier(policy.tier()).with_report_denials(false);
        for rule in [PathRule::DenyRead, PathRule::AllowRead] {
            own = own.with_paths(rule, policy.paths(rule));
        }
        Launch::new(request.with_split(true), own, &self.path).with_checkout(&self.path, workspace)
    }
}

/// Reads the script's answer. It has a line each for the commit, whether the work tree is clean, what
/// the checkout lacks, and the way from the repository's top to the workspace.
fn tree_in(stage: &Path, answer: &[u8]) -> Result<Tree, CheckoutError> {
    let lines: Vec<&[u8]> = answer.splitn(4, |&byte| byte == b'\n').collect();
    let [commit, cleanness, lacks, [prefix @ .., b'\n']] = lines[..] else {
        return Err(failed("git's answer about the checkout cannot be read; upgrade git"));
    };
    let [commit, lacks] = [commit, lacks].map(String::from_utf8_lossy);
    let (root, prefix) = (stage.join("tree"), Path::new(OsStr::from_bytes(prefix)));
    let workspace = root.join(prefix).canonicalize().ok().filter(|it| it.starts_with(&root));
    let workspace = workspace.ok_or_else(|| {
        refused(format!(
            "commit {commit} has no directory {prefix:?}; choose a workspace that it has"
        ))
    })?;
    let notes = NOTES.iter().filter(|(word, _)| lacks.contains(word));
    let notes = notes.map(|(_, note)| (*note).to_owned()).collect();
    Ok(Tree { checkout: Checkout::new(commit, cleanness != b"clean"), root, workspace, notes })
}

/// Gives the start of its stdout and of its stderr.
async fn run(mut child: Child) -> (Option<Exit>, [Vec<u8>; 2]) {
    let (mut output, mut streams) = (child.take_output(), [Vec::new(), Vec::new()]);
    let read = async {
        while let Some(Ok(chunk)) = output.next().await {
            let kept = &mut streams[usize::from(chunk.stream == Stream::Stderr)];
            kept.extend(chunk.bytes.iter().take(BYTES_KEPT - kept.len()));
        }
    };
    let end = async { (child.wait().await.ok(), child.finish().await).0 };
    (tokio::join!(end, read).0, streams)
}

fn refused(reason: impl Into<Reason>) -> CheckoutError {
    CheckoutError::Refused(reason.into())
}

fn failed(reason: impl Into<Reason>) -> CheckoutError {
    CheckoutError::Failed(reason.into())
}
