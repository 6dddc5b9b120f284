//! Describes a run for a model: where it stands, and its output or its screen.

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
        let narration = match self.narrate(status, part).await {
            Ok(narration) => narration,
            Err(_) => self.narrator().narrate(status, None).await.unwrap_or_default(),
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
        let (details, narrator) = (status.details(), self.narrator());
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
            return Ok(format!("{heading}Its screen:\n{}", clip(&screen.text(), room)));
        }
        match &mut output {
            Some(output) if part == Part::New => Ok(heading + &since(seen, output, room).await?),
            output => narrator.narrate(status, output.as_mut()).await,
        }
    }

    fn narrator(&self) -> Narrator {
        let way_to_read = |query: &Query| {
            format!(
                "search them with grep_output, or call read_output with {}",
                arguments_for(query)
            )
        };
        (self.budget.map_or_else(Narrator::default, Narrator::new))
            .with_way_to_read(way_to_read)
            .with_way_to_wait("wait_command waits for its end, or with wait_seconds 0 only looks; kill_command stops it")
            .with_way_to_send("send_input types into it; kill_command stops it")
    }
}

/// The output after its first `seen` bytes, or the end of that.
async fn since(seen: u64, output: &mut Artifact, room: usize) -> Result<String, ArtifactError> {
    let end = output.bytes();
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
