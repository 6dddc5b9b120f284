//! The tools that wait for a run, and that type into one.

use std::future::pending;
use std::time::Duration;

use tokio::time::timeout;
use tollrun::{Condition, Input, Key, RunId, Status};

use crate::arguments::Arguments;
use crate::describing::Part;
use crate::reply::CallError;
use crate::tools::Context;
use crate::{Reply, Tools};

impl Tools {
    pub(crate) async fn wait(
        &self,
        arguments: &Arguments,
        context: Context,
    ) -> Result<Reply, CallError> {
        self.wait_and_reply(arguments, condition(arguments)?, context, Part::All).await
    }

    pub(crate) async fn send(
        &self,
        arguments: &Arguments,
        context: Context,
    ) -> Result<Reply, CallError> {
        let (text, keys, eof) =
            (arguments.text("text"), arguments.words("keys"), arguments.flag("eof"));
        if text.is_none() && keys.is_empty() && !eof {
            return Err("there is nothing to send; give `text`, `keys` or `eof`".into());
        }
        // Every argument is checked before anything is typed.
        let condition = condition(arguments)?;
        let keys = keys.iter().map(|name| name.parse()).collect::<Result<Vec<Key>, _>>();
        let keys = keys.map_err(|error| format!("`keys`: {error}"))?;
        let input = keys.into_iter().fold(Input::text(text.unwrap_or_default()), Input::with_key);
        let id = arguments.id()?;
        if !self.runner.status(&id).await?.details().takes_input() {
            return Err("that run takes no input; run the command again with `tty`".into());
        }
        self.runner.send(&id, input.with_eof(eof)).await?;
        self.wait_and_reply(arguments, condition, context, Part::New).await
    }

    /// Returns when the command waits for input, and never if that cannot be told.
    pub(crate) async fn until_it_waits(&self, id: &RunId) -> Status {
        match self.runner.wait_until(id, Condition::WaitsForInput).await {
            Ok(waited) if waited.is_met => waited.status,
            _ => pending().await,
        }
    }

    async fn wait_and_reply(
        &self,
        arguments: &Arguments,
        condition: Option<Condition>,
        context: Context,
        part: Part,
    ) -> Result<Reply, CallError> {
        let (id, has_a_condition) = (arguments.id()?, condition.is_some());
        let max_wait =
            self.max_wait.min(arguments.seconds("wait_seconds").unwrap_or(Duration::MAX));
        context.awaited.send_replace(Some(id.clone()));
        let wait = self.runner.wait_until(&id, condition.unwrap_or(Condition::WaitsForInput));
        let (status, is_met) =
            match timeout(max_wait, self.sessions.keep_alive_during(&id, Box::pin(wait))).await {
                Ok(waited) => waited.map(|waited| (waited.status, waited.is_met))?,
                Err(_) => (self.runner.status(&id).await?, false),
            };
        let mut reply = self.reply_about(&status, part).await;
        if has_a_condition {
            let verdict = if is_met { "has happened" } else { "has not happened" };
            let place = reply.text.find('\n').map_or(0, |end| end + 1);
            reply.text.insert_str(place, &format!("[what you waited for {verdict}]\n"));
            if let Some(record) = &mut reply.structured {
                record["matched"] = is_met.into();
            }
        }
        Ok(reply)
    }
}

fn condition(arguments: &Arguments) -> Result<Option<Condition>, CallError> {
    match (arguments.text("wait_for"), arguments.count("port")) {
        (Some(_), Some(_)) => Err("give `wait_for` or `port`, and not both".into()),
        (Some(pattern), None) => {
            let remedy = "to match a plain ( or [, put \\ before it";
            Ok(Some(
                Condition::prints(pattern).map_err(|it| format!("`wait_for`: {it}; {remedy}"))?,
            ))
        }
        (None, Some(port)) => {
            Ok(Some(Condition::ListensOn(port.try_into().map_err(|_| "`port` is over 65535")?)))
        }
        (None, None) => Ok(None),
    }
}
