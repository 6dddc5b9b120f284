//! The tools that start and stop runs, and end sessions.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;
use tollrun::Status;
use tollrun::spawn::parse_signal;

use crate::arguments::Arguments;
use crate::describing::Part;
use crate::reply::CallError;
use crate::tools::Context;
use crate::{Reply, Tools};

/// A background command is watched this long, so that one which fails at once, as after a typing
/// mistake, is not reported as running. So is one that was sent a signal.
const BACKGROUND_WAIT: Duration = Duration::from_millis(500);

impl Tools {
    pub(crate) async fn run(
        &self,
        arguments: &Arguments,
        context: Context,
    ) -> Result<Reply, CallError> {
        let session = self.defaults.session(arguments)?;
        let request = self.defaults.request(arguments, session.is_some())?;
        let options = self.defaults.options(&self.runner, context.options).await;
        let mut run = match session {
            Some(name) => self.sessions.start(&name, request, options),
            None => self.runner.start_with(request, options),
        };
        let mut status = run.started().await;
        let is_replayed = status.details().replayed;
        if let Status::Running(_) = status {
            let longest =
                if arguments.flag("background") { BACKGROUND_WAIT } else { Duration::MAX };
            context.awaited.send_replace(Some(run.id().clone()));
            let (id, takes_input) = (run.id().clone(), status.details().takes_input());
            let end_or_question = async {
                tokio::select! {
                    completion = run.wait() => Status::Settled(completion),
                    waiting = self.until_it_waits(&id), if takes_input => waiting,
                }
            };
            status = timeout(self.max_wait.min(longest), end_or_question).await.unwrap_or(status);
        }
        // Dropping `run` kills its command. It is detached only when the reply is ready, so that a
        // cancelled call never leaves a command behind whose id the model has not seen.
        let reply = self.reply_about(&status, Part::All).await;
        if !is_replayed {
            if let Status::Running(_) = status {
                self.notices.follow(&self.runner, run.id());
            }
            run.detach();
        }
        Ok(reply)
    }

    pub(crate) async fn kill(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let id = arguments.id()?;
        let status = match arguments.text("signal").map(parse_signal) {
            None => Status::Settled(self.runner.kill(&id).await?),
            Some(signal) => {
                self.runner
                    .signal(&id, &signal.map_err(|error| format!("`signal`: {error}"))?)
                    .await?;
                drop(timeout(BACKGROUND_WAIT, self.runner.wait(&id)).await);
                self.runner.status(&id).await?
            }
        };
        let part = if status.details().terminal.is_some() { Part::New } else { Part::All };
        Ok(Reply { is_error: false, ..self.reply_about(&status, part).await })
    }

    pub(crate) async fn end_session(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let name = self.defaults.session(arguments)?.ok_or("the argument `session` is missing")?;
        self.sessions.end(&name).await?;
        let text = format!("The session {name} has ended, with all that ran in it.\n");
        Ok(Reply { text, structured: Some(json!({"ended": name})), is_error: false })
    }
}
