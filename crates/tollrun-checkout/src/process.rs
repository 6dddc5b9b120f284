//! Runs a program that may read the work tree, and write only a stage.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use tollrun_completion::{Exit, Reason, Stream};
use tollrun_policy::{PathRule, Policy};
use tollrun_request::Request;
use tollrun_spawn::{Child, Launch, SpawnError, Spawner};

use crate::error::failed;
use crate::{CheckoutError, Stage};

const TIME_LIMIT: Duration = Duration::from_mins(10);
/// How much is kept of each of the program's two streams.
const BYTES_KEPT: usize = 8192;

pub(crate) struct Ran {
    pub(crate) exit: Option<Exit>,
    /// The start of its stdout.
    pub(crate) answer: Vec<u8>,
    /// The first line of its stderr.
    pub(crate) complaint: String,
}

impl Stage {
    /// The program has the tier and the rules on reading of `policy`. Dropping the future kills it.
    pub(crate) async fn run(
        &self,
        spawner: &dyn Spawner,
        policy: &Policy,
        workspace: &Path,
        words: Vec<OsString>,
    ) -> Result<Ran, CheckoutError> {
        let mut own = Policy::default().with_tier(policy.tier()).with_report_denials(false);
        for rule in [PathRule::DenyRead, PathRule::AllowRead] {
            own = own.with_paths(rule, policy.paths(rule));
        }
        let launch = Launch::new(Request::argv(words).with_split(true), own, &self.path);
        let spawn_and_follow = async {
            match spawner.spawn(launch.with_checkout(&self.path, workspace)).await {
                Ok(child) => Ok(follow(child).await),
                Err(SpawnError::Refused(reason)) => Err(CheckoutError::Refused(reason)),
                Err(error) => Err(failed(Reason::from(error.to_string()).with_source(error))),
            }
        };
        tokio::time::timeout(TIME_LIMIT, spawn_and_follow).await.map_err(|_| {
            failed(format!("the checkout took over {TIME_LIMIT:?}; check the repository"))
        })?
    }
}

async fn follow(mut child: Child) -> Ran {
    let (mut output, mut streams) = (child.take_output(), [Vec::new(), Vec::new()]);
    let read = async {
        while let Some(Ok(chunk)) = output.next().await {
            let kept = &mut streams[usize::from(chunk.stream == Stream::Stderr)];
            kept.extend(chunk.bytes.iter().take(BYTES_KEPT - kept.len()));
        }
    };
    let end = async { (child.wait().await.ok(), child.finish().await).0 };
    let (exit, ()) = tokio::join!(end, read);
    let [answer, complaint] = streams;
    let complaint = String::from_utf8_lossy(&complaint);
    Ran {
        exit,
        answer,
        complaint: complaint.lines().next().unwrap_or("it said nothing").to_owned(),
    }
}
