//! Runs `checkout.sh`, and reads its answer.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tollrun_completion::{Checkout, Exit, Reason};
use tollrun_policy::Policy;
use tollrun_spawn::Spawner;

use crate::error::{failed, refused};
use crate::process::Ran;
use crate::{CheckoutError, Stage};

const SCRIPT: &str = include_str!("checkout.sh");
const MOST_REVISION_BYTES: usize = 4096;
/// Tools install a project's dependencies in directories with these names.
const INSTALLED: [&str; 4] = [".venv", "venv", "node_modules", "vendor"];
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
    /// The directories of installed dependencies that only the work tree has, relative to the workspace.
    /// [`Stage::bring`] copies one.
    pub left_behind: Vec<PathBuf>,
    /// The workspace in the work tree.
    pub(crate) origin: PathBuf,
}

impl Tree {
    /// What the checkout's root stands for.
    pub(crate) fn top_of_the_origin(&self) -> PathBuf {
        let depth = self.workspace.strip_prefix(&self.root).map_or(0, |it| it.iter().count());
        self.origin.ancestors().nth(depth).unwrap_or(&self.origin).to_owned()
    }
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
        let words = ["/bin/sh", "-c", SCRIPT, "checkout"].map(OsString::from).into_iter();
        let words = words.chain([workspace.into(), revision.into()]).collect();
        let Ran { exit, answer, complaint } = self.run(spawner, policy, workspace, words).await?;
        match exit {
            Some(Exit::Code(0)) => {
                let (stage, origin) = (self.path.clone(), workspace.to_owned());
                let read =
                    tokio::task::spawn_blocking(move || tree_in(&stage, origin, &answer)).await;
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
}

/// Reads the script's answer. It has a line each for the commit, whether the work tree is clean, what
/// the checkout lacks, and the way from the repository's top to the workspace.
fn tree_in(stage: &Path, origin: PathBuf, answer: &[u8]) -> Result<Tree, CheckoutError> {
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
    let (checkout, left_behind) =
        (Checkout::new(commit, cleanness != b"clean"), left_behind(&origin, &workspace));
    Ok(Tree { checkout, root, workspace, notes, left_behind, origin })
}

/// It looks at the workspace's top, and one level down.
fn left_behind(origin: &Path, workspace: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(workspace).into_iter().flatten().flatten();
    let below = entries
        .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|it| it.file_name());
    let places = [OsString::new()].into_iter().chain(below);
    let candidates = places.flat_map(|place| INSTALLED.map(|name| Path::new(&place).join(name)));
    let mut found: Vec<PathBuf> =
        candidates.filter(|it| origin.join(it).is_dir() && !workspace.join(it).exists()).collect();
    found.sort();
    found
}
