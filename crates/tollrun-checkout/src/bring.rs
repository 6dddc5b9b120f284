//! Copies directories that a commit lacks, such as `node_modules`, from the work tree into a checkout.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use tokio::task::spawn_blocking;
use tollrun_completion::{Exit, Reason};
use tollrun_policy::Policy;
use tollrun_spawn::Spawner;

use crate::error::{failed, refused};
use crate::{CheckoutError, Stage, Tree, virtual_environment};

impl Stage {
    /// Copies `directory`, which is relative to the workspace, from the work tree into the checkout `tree`.
    /// The copy is made on the same terms as the checkout.
    ///
    /// Relative links in it then lead to the commit's files. So does a Python virtual environment, whose
    /// scripts and editable installs are pointed at the checkout.
    ///
    /// # Errors
    /// The work tree lacks that directory, the commit has it, or it cannot be copied.
    pub async fn bring(
        &self,
        spawner: &dyn Spawner,
        policy: &Policy,
        tree: &Tree,
        directory: &str,
    ) -> Result<(), CheckoutError> {
        let (source, copy) = (tree.origin.join(directory), tree.clone());
        let name = directory.to_owned();
        let target = on_a_blocking_thread(move || make_room(&copy, &name)).await?;
        let words =
            ["cp".as_ref(), "-RPp".as_ref(), source.join(".").as_os_str(), target.as_os_str()]
                .map(ToOwned::to_owned);
        let ran = self.run(spawner, policy, &tree.origin, words.into()).await?;
        if ran.exit != Some(Exit::Code(0)) {
            let complaint = ran.complaint;
            return Err(failed(format!(
                "{directory:?} cannot be copied ({complaint}); mend that, or do not bring it"
            )));
        }
        let (from, to) = (tree.top_of_the_origin(), tree.root.clone());
        on_a_blocking_thread(move || {
            virtual_environment::relocate(&target, &from, &to).map_err(|it| unwritable(&target, it))
        })
        .await
    }
}

/// Checks the directory's name, and makes the empty directory that is to get its copy.
fn make_room(tree: &Tree, directory: &str) -> Result<PathBuf, CheckoutError> {
    let is_plain = |part: Component<'_>| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(directory).components().all(is_plain) || !tree.origin.join(directory).is_dir() {
        return Err(refused(format!(
            "{directory:?} cannot be brought, since the workspace has no such directory; give its path \
             from the workspace's top, without .."
        )));
    }
    let target: PathBuf = tree.workspace.join(directory).components().collect();
    // A link that the commit has on the way could lead anywhere.
    let is_in_the_way =
        |path: &Path| path.symlink_metadata().is_ok_and(|it| !it.is_dir() || path == target);
    if target.ancestors().take_while(|it| it.starts_with(&tree.workspace)).any(is_in_the_way) {
        return Err(refused(format!(
            "{directory:?} cannot be brought, since the checkout has something in its place; bring \
             only directories that git does not track, each once"
        )));
    }
    fs::create_dir_all(&target).map_err(|error| unwritable(&target, error))?;
    Ok(target)
}

fn unwritable(path: &Path, error: io::Error) -> CheckoutError {
    let reason = format!("{path:?} cannot be written: {error}; mend the state directory");
    failed(Reason::from(reason).with_source(error))
}

async fn on_a_blocking_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, CheckoutError> + Send + 'static,
) -> Result<T, CheckoutError> {
    spawn_blocking(work).await.map_err(|error| failed(Reason::from_error(&error)))?
}
