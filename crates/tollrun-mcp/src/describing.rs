//! Describes a run for a model: where it stands, and its output or its screen.

use std::ops::Range;

use tollrun::Status;
use tollrun::artifact::{Artifact, ArtifactError, Narrator, Query};

use crate::reading::arguments_for;
use crate::reply::{clip, record};
use crate::request::TAIL_CHARACTERS;
use crate::{Reply, Tools};

/// Kept free for the lines around the output.
const RESERVED_CHARACTERS: usize = 200;
/// Of new output that does not fit, no more than this much of the end is shown.
const BYTES_WHEN_CUT: usize = 4000;

/// With this, a program switches to the alternate screen.
const FULL_SCREEN: &[u8] = b"\x1b[?1049h";

/// Which output a reply has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    All,
    /// What no earlier reply has had.
    New,
}

impl Tools {
    /// If the output cannot be read, the tail is shown instead, so that a failing store does not hide the
    /// outcome.
    pub(crate) async fn reply_about(&self, status: &Status, part: Part) -> Reply {
        if let Status::Settled(completion) = status {
            self.notices.forget_those_in(completion);
            if let Some(job) = &completion.details().background {
                self.notices.follow(&self.runner, job);
            }
        }
        let narration = match Box::pin(self.narrate(status, part)).await {
            Ok(narration) => narration,
            Err(_) => self.narrator(status).narrate(status, None).await.unwrap_or_default(),
        };
        let (details, mut record) = (status.details(), record(status));
        // Some clients show their model nothing but the record.
        if matches!(status, Status::Running(_)) || details.tail.chars().count() >= TAIL_CHARACTERS {
            record["narration"] = narration.as_str().into();
        }
        Reply {
            text: format!("id {}: {narration}", details.id),
            structured: Some(record),
            is_error: matches!(status, Status::Settled(completion) if completion.failed()),
        }
    }

    async fn narrate(&self, status: &Status, part: Part) -> Result<String, ArtifactError> {
        let (details, narrator) = (status.details(), self.narrator(status));
        let is_running = matches!(status, Status::Running(_));
        let open = async { self.runner.output(&details.id).await.ok()?.artifact().await.ok()? };
        let mut output = if !is_running && details.output_bytes == 0 { None } else { open.await };
        let seen = self.shown.advance(status, output.as_ref().map_or(0, Artifact::bytes));

        let heading = narrator.outcome_and_notes(status);
        let budget = self.budget.unwrap_or(Narrator::DEFAULT_BUDGET);
        let room = budget.saturating_sub(heading.chars().count() + RESERVED_CHARACTERS);
        // What an editor writes makes no sense as lines.
        if is_running
            && details.terminal.is_some()
            && let Ok((screen, _)) = self.runner.screen(&details.id).await
            && screen.is_full_screen()
        {
            let (screen, mut before) = (clip(&screen.text(), room), String::new());
            if let (Some(output), Some(end)) =
                (&mut output, self.start_of_full_screen(status, seen).await)
            {
                let text =
                    between(seen..end, output, room.saturating_sub(screen.chars().count())).await?;
                before = format!("{}\n", text.trim_end());
            }
            return Ok(format!("{heading}{before}Its screen:\n{screen}"));
        }
        match &mut output {
            Some(output) if part == Part::New => {
                Ok(heading + &between(seen..output.bytes(), output, room).await?)
            }
            output => narrator.narrate(status, output.as_mut()).await,
        }
    }

    /// Where a program has taken the screen over, if there is new output before that.
    async fn start_of_full_screen(&self, status: &Status, seen: u64) -> Option<u64> {
        let output = self.runner.output(&status.details().id).await.ok()?;
        let new = output.starting_at(seen).next_chunk().await.ok()??.bytes;
        let start = new.windows(FULL_SCREEN.len()).position(|it| it == FULL_SCREEN)?;
        (start > 0).then_some(seen + start as u64)
    }

    fn narrator(&self, status: &Status) -> Narrator {
        let way_to_read = |query: &Query| {
            format!(
                "search them with grep_output, or call read_output with {}",
                arguments_for(query)
            )
        };
        let way_to_wait = if status.details().terminal.is_some() {
            "wait_command waits until it ends or wants input; send_input can press ctrl-c"
        } else {
            "wait_command waits for its end, or with wait_seconds 0 only looks; kill_command stops it"
        };
        (self.budget.map_or_else(Narrator::default, Narrator::new))
            .with_way_to_read(way_to_read)
            .with_way_to_wait(way_to_wait)
            .with_way_to_send("send_input types into it; kill_command stops it")
    }
}

/// These bytes of the output, or the end of them.
async fn between(
    new: Range<u64>,
    output: &mut Artifact,
    room: usize,
) -> Result<String, ArtifactError> {
    let Range { start: seen, end } = new;
    if seen >= end {
        return Ok("No new output.\n".to_owned());
    }
    let whole = output.excerpt(&Query::Bytes(seen + 1..=end), room).await?;
    if whole.rest.is_none() {
        return Ok(format!("New output:\n{}", whole.text));
    }
    let cut = end.saturating_sub(room.min(BYTES_WHEN_CUT) as u64).max(seen + 1);
    let last = output.excerpt(&Query::Bytes(cut + 1..=end), room).await?.text;
    let omitted = arguments_for(&Query::Bytes(seen + 1..=cut));
    Ok(format!("New output:\n[… for its start, call read_output with {omitted} …]\n{last}"))
}
