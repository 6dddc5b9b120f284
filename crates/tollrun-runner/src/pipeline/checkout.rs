//! The phases of a run at a revision, which happens in a checkout and not in the work tree.

use std::path::{Path, PathBuf};

use tollrun_checkout::{CheckoutError, Stage, Tree};
use tollrun_completion::{Checkout, Outcome};
use tollrun_policy::Policy;

use super::call::{Call, PhaseResult, denied, failed};
use super::directory;
use super::facts::{Facts, Verbatim};
use crate::plugins::containment;

const WHO: &str = "the checkout";

/// Makes the empty directory for the checkout. It gives `None` if the run is in the work tree.
pub(super) async fn make_stage(call: &Call) -> PhaseResult<Option<Stage>> {
    if call.request.revision().is_none() {
        return Ok(None);
    }
    let checkouts = call.config.checkouts.clone().ok_or_else(|| {
        denied("this runner has nowhere to check out a revision; call RunnerBuilder::checkouts")
    })?;
    let made = call.config.on_a_blocking_thread(WHO, move || checkouts.stage()).await;
    made.map_err(failed)?.map(Some).map_err(outcome_of)
}

/// Checks the revision out on the stage, if there is one. If an earlier attempt ran at some commit, it
/// takes that one, wherever the revision points by now.
pub(super) async fn check_out(
    call: &Call,
    stage: Option<&Stage>,
    policy: &Policy,
    earlier: Option<&Checkout>,
) -> PhaseResult<(Option<Tree>, Facts)> {
    let Some(stage) = stage else { return Ok((None, Facts::default())) };
    let workspace = call.workspace().clone();
    let origin = call.config.on_a_blocking_thread(directory::WHO, move || workspace.resolve(""));
    let origin = origin.await.map_err(failed)?.map_err(|refusal| denied(refusal.to_string()))?;

    let commit = earlier.map(|checkout| checkout.commit.as_str());
    let revision = commit.or(call.request.revision()).unwrap_or_default();
    // The future is large, and most runs do not need it.
    let work = Box::pin(async {
        let spawner = &*call.config.spawner;
        let tree = stage.check_out(spawner, policy, origin.path(), revision).await?;
        for directory in call.request.brought_directories() {
            stage.bring(spawner, policy, &tree, directory).await?;
        }
        Ok(tree)
    });
    let contained = containment::unwinding(WHO, work);
    let tree = call.cancellable(contained).await?.map_err(failed)?.map_err(outcome_of)?;
    let facts =
        Facts { checkout: Some(Verbatim(tree.checkout.clone())), ..Facts::notes(&tree.notes) };
    Ok((Some(tree), facts))
}

/// A command that fails in a checkout may have missed its dependencies.
pub(super) fn note_on_what_was_left(call: &Call, tree: Option<&Tree>, outcome: &Outcome) -> Facts {
    const MOST_NAMED: usize = 5;
    let is_brought = |left: &PathBuf| {
        call.request
            .brought_directories()
            .any(|it| Path::new(it.trim_start_matches("./")).starts_with(left))
    };
    let left = tree.iter().flat_map(|tree| &tree.left_behind).filter(|it| !is_brought(it));
    let flags: Vec<String> = left.take(MOST_NAMED).map(|it| format!("--bring {it:?}")).collect();
    Facts::notes((matches!(outcome, Outcome::Exited { code: 1.. }) && !flags.is_empty()).then(|| {
        format!(
            "[checkout] it has only the commit's files, and not what is installed in the work tree; if \
             the command needs that, add {}",
            flags.join(" ")
        )
    }))
}

pub(super) async fn remove(stage: Option<Stage>) -> Facts {
    let Some(stage) = stage else { return Facts::default() };
    match containment::unwinding(WHO, stage.remove()).await {
        Ok(removed) => Facts::notes(removed.err()),
        Err(reason) => Facts::notes([reason]),
    }
}

fn outcome_of(error: CheckoutError) -> Outcome {
    match error {
        CheckoutError::Refused(reason) => denied(reason),
        error => failed(error.to_string()),
    }
}
