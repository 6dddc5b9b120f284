//! Tells a model, in its next reply, that a command which it left running has ended.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tollrun::completion::visible;
use tollrun::{Completion, RunId, Runner};

use crate::Reply;
use crate::reply::{clip, command_of};

/// Further notices wait for later replies.
const MOST_IN_A_REPLY: usize = 10;
const COMMAND_CHARACTERS: usize = 60;
const OUTCOME_CHARACTERS: usize = 200;

/// The runs that the model takes to be running. Each that has ended since has its notice.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notices(Arc<Mutex<BTreeMap<RunId, Option<String>>>>);

impl Notices {
    pub(crate) fn follow(&self, runner: &Runner, id: &RunId) {
        if self.lock().contains_key(id) {
            return;
        }
        self.lock().insert(id.clone(), None);
        let (notices, runner, id) = (self.clone(), runner.clone(), id.clone());
        tokio::spawn(async move {
            match runner.wait(&id).await {
                Ok(ended) => {
                    notices.lock().entry(id).and_modify(|it| *it = Some(notice(&ended)));
                    if let Some(job) = &ended.details().background {
                        notices.follow(&runner, job);
                    }
                }
                // The model gets that error if it asks about the run.
                Err(_) => drop(notices.lock().remove(&id)),
            }
        });
    }

    /// Call this when the model is shown a completion. That needs no notice, and nor does a job whose end
    /// it reports.
    pub(crate) fn forget_those_in(&self, completion: &Completion) {
        let is_reported = |id: &RunId| {
            completion.details().background.as_ref() != Some(id)
                && completion.diagnostics().iter().any(|note| note.contains(&format!("job {id} ")))
        };
        self.lock().retain(|id, _| id != completion.id() && !is_reported(id));
    }

    pub(crate) fn add_to(&self, mut reply: Reply) -> Reply {
        let mut all = self.lock();
        let ended = all.extract_if(.., |_, notice| notice.is_some()).take(MOST_IN_A_REPLY);
        let notices: Vec<String> = ended.filter_map(|(_, notice)| notice).collect();
        if notices.is_empty() {
            return reply;
        }
        // They go before any output, which could forge them, but a run's outcome stays the first line.
        let is_about_a_run =
            reply.structured.as_ref().is_some_and(|it| it.get("outcome").is_some());
        let place = reply.text.find('\n').filter(|_| is_about_a_run).map_or(0, |end| end + 1);
        reply.text.insert_str(place, &format!("[{}]\n", notices.join("]\n[")));
        if let Some(structured) = &mut reply.structured {
            structured["notices"] = notices.into();
        }
        reply
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<RunId, Option<String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn notice(ended: &Completion) -> String {
    let command = clip(&command_of(ended.details()), COMMAND_CHARACTERS);
    let outcome = clip(&ended.outcome().to_string(), OUTCOME_CHARACTERS);
    let job = ended.details().background.as_ref();
    let left = job.map(|job| format!("; it has left the job {job}")).unwrap_or_default();
    let what = if ended.details().background_of.is_some() { "job" } else { "background command" };
    visible(&format!("the {what} {} (`{command}`) has ended: {outcome}{left}", ended.id()))
}
