//! A run in a few lines, for `--narrate`.

use tollrun::artifact::{Narrator, Query};
use tollrun::{Completion, Runner, Status};

/// `command` is the start of the command line that reads more of the output.
pub(crate) fn narrator(budget: Option<u32>, command: String) -> Narrator {
    let narrator = budget.map_or_else(Narrator::default, |budget| Narrator::new(budget as usize));
    let narrator =
        narrator.with_way_to_send("`tollrun send` types into it, and `tollrun kill` stops it");
    narrator.with_way_to_read(move |query| format!("see {command} {}", flag_for(query)))
}

/// If the output cannot be read, the tail is shown, so that a failing store does not hide the outcome.
pub(crate) async fn of_a_completion(
    runner: &Runner,
    completion: &Completion,
    budget: Option<u32>,
) -> String {
    let narrator = narrator(budget, output_command(completion.id().as_str()));
    let status = Status::Settled(completion.clone());
    let open = async { runner.output(completion.id()).await.ok()?.artifact().await.ok()? };
    let mut output = if completion.details().output_bytes == 0 { None } else { open.await };
    match narrator.narrate(&status, output.as_mut()).await {
        Ok(narration) => narration,
        Err(_) => narrator.narrate(&status, None).await.unwrap_or_default(),
    }
}

/// The command line for this run's output, as a shell would take it. An id that would need quoting is
/// left for the reader to fill in.
pub(crate) fn output_command(id: &str) -> String {
    let is_plain = !id.starts_with('-')
        && id.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    format!("tollrun output {}", if is_plain { id } else { "ID" })
}

/// The flag with which the user can ask for `query`.
pub(crate) fn flag_for(query: &Query) -> String {
    match query {
        Query::Grep(search) => format!("--from-line {}", search.first_line()),
        range => format!("--{range}"),
    }
}
