//! The tools that read a run's output.

use std::ops::RangeInclusive;

use serde_json::{Value, json};
use tollrun::Status;
use tollrun::artifact::{ArtifactError, Excerpt, Narrator, Query, Search};

use crate::arguments::Arguments;
use crate::reply::{CallError, clip};
use crate::{Reply, Tools};

const USUAL_MATCHES: u64 = 50;

/// Kept free in a read, for the note that says how to go on.
const NOTE_CHARACTERS: usize = 200;

impl Tools {
    pub(crate) async fn read(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        if arguments.flag("screen") {
            return self.screen(arguments).await;
        }
        let queries = [
            arguments.count("tail").map(Query::Tail),
            lines(arguments)?.map(Query::Lines),
            range(arguments, "start_byte", "end_byte")?.map(Query::Bytes),
        ];
        let mut queries = queries.into_iter().flatten();
        let (query, None) = (queries.next(), queries.next()) else {
            return Err(
                "give only one of `head`, `tail`, a range of lines and a range of bytes".into()
            );
        };
        self.excerpt(arguments, &query.unwrap_or(Query::Head(u64::MAX)), "Nothing is there").await
    }

    pub(crate) async fn grep(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let pattern = arguments.text("pattern").unwrap_or_default();
        let if_empty = if pattern.contains(r"\|") {
            r"No line matches (write | for or, not \|)"
        } else {
            "No line matches"
        };
        let search = Search::regex(pattern)
            .with_ignore_case(arguments.flag("ignore_case"))
            .with_context(arguments.count("context").unwrap_or(0))
            .with_max_matches(arguments.count("max_matches").unwrap_or(USUAL_MATCHES))
            .with_first_line(arguments.count("start_line").unwrap_or(1));
        self.excerpt(arguments, &Query::Grep(search), if_empty).await
    }

    async fn screen(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let (screen, rest) = self.runner.screen(&arguments.id()?).await?;
        let text =
            clip(&screen.text(), self.budget.unwrap_or(Narrator::DEFAULT_BUDGET) - NOTE_CHARACTERS);
        let lines = rest.artifact().await?.map_or(0, |output| output.lines());
        let running = matches!(rest.status(), Status::Running(_));
        let structured = Some(json!({"text": text, "outputLines": lines, "running": running}));
        let text = if text.is_empty() { "The screen is empty.\n".to_owned() } else { text };
        Ok(Reply { text, structured, is_error: false })
    }

    /// Answers a query about the run that the arguments name. `if_empty` is said if nothing is
    /// found.
    async fn excerpt(
        &self,
        arguments: &Arguments,
        query: &Query,
        if_empty: &str,
    ) -> Result<Reply, CallError> {
        let stored = self.runner.output(&arguments.id()?).await?;
        let budget = self.budget.unwrap_or(Narrator::DEFAULT_BUDGET) - NOTE_CHARACTERS;
        let (excerpt, lines) = match stored.artifact().await? {
            Some(mut output) => (output.excerpt(query, budget).await, output.lines()),
            None => (Ok(Excerpt::default()), 0),
        };
        let Excerpt { text, rest, .. } = excerpt.map_err(|error| match error {
            ArtifactError::BadPattern(why) => format!(
                "`pattern` cannot be used: {why}; to match a plain ( or [, put \\ before it"
            )
            .into(),
            error => CallError::from(error),
        })?;

        let running = matches!(stored.status(), Status::Running(_));
        let size = format!(
            "{lines} line{}{}",
            if lines == 1 { "" } else { "s" },
            if running { " so far" } else { "" }
        );
        let mut structured = json!({"text": text, "outputLines": lines, "running": running});
        let note = match rest.as_ref().map(arguments_for) {
            Some(next) => {
                let note =
                    format!("[… for the rest, call again with {next}; the output has {size} …]\n");
                structured["next"] = next;
                note
            }
            None if text.is_empty() => format!("{if_empty}; the output has {size}.\n"),
            None => String::new(),
        };
        let text = match query {
            Query::Tail(_) => note + &text,
            _ if text.is_empty() || text.ends_with('\n') || note.is_empty() => text + &note,
            _ => format!("{text}\n{note}"),
        };
        Ok(Reply { text, structured: Some(structured), is_error: false })
    }
}

/// The arguments with which a model can ask for `query` in its next call.
pub(crate) fn arguments_for(query: &Query) -> Value {
    match query {
        Query::Lines(range) => json!({"start_line": range.start(), "end_line": range.end()}),
        Query::Bytes(range) => json!({"start_byte": range.start(), "end_byte": range.end()}),
        Query::Grep(search) => json!({"start_line": search.first_line()}),
        _ => json!({}),
    }
}

/// The lines that `head`, `start_line` and `end_line` ask for. `head` counts from `start_line`.
fn lines(arguments: &Arguments) -> Result<Option<RangeInclusive<u64>>, CallError> {
    let range = range(arguments, "start_line", "end_line")?;
    let Some(count) = arguments.count("head") else { return Ok(range) };
    let (first, last) = range.map_or((1, u64::MAX), RangeInclusive::into_inner);
    Ok(Some(first..=last.min(first.saturating_add(count - 1))))
}

fn range(
    arguments: &Arguments,
    first: &str,
    last: &str,
) -> Result<Option<RangeInclusive<u64>>, CallError> {
    match (arguments.count(first), arguments.count(last)) {
        (None, None) => Ok(None),
        (Some(start), Some(end)) if start > end => {
            Err(format!("`{last}` comes before `{first}`").into())
        }
        (start, end) => Ok(Some(start.unwrap_or(1)..=end.unwrap_or(u64::MAX))),
    }
}
