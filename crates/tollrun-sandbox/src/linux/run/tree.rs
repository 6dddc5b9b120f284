//! A running sandbox, as a process tree.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use nix::libc::timeval;
use tokio::time::{Instant, timeout_at};
use tollrun_completion::{Exit, Reason, Signal, Usage};
use tollrun_init::{Consumed, Isolation, Message};
use tollrun_spawn::unix::{self, PipeWatch, ProcessInfo, descendants};
use tollrun_spawn::{ProcessTree, Report, signal_from_number};

use super::denials;
use super::init::Init;
use super::limits::Limits;
use crate::linux::layout::snapshot::Snapshot;
use crate::linux::network::RunNetwork;
use crate::linux::state::quarantine;

/// How long killed processes get to die. One with much memory is slow to.
const DYING: Duration = Duration::from_secs(5);

pub(super) struct SandboxTree {
    pub(super) init: Init,
    pub(super) network: RunNetwork,
    pub(super) limits: Limits,
    pub(super) snapshot: Arc<Snapshot>,
    /// The state directory.
    pub(super) state: PathBuf,
    /// The first kill sets this. It holds a note that names the leftovers, or `None` if there were none.
    pub(super) leftovers: OnceLock<Option<String>>,
    pub(super) _pipes: PipeWatch,
}

#[async_trait]
impl ProcessTree for SandboxTree {
    fn is_running(&self) -> bool {
        self.init.results().status.get().is_none() && !self.init.has_ended()
    }

    fn timed_out(&self) -> bool {
        self.init.results().deadline.timed_out()
    }

    fn signal_sent(&self) -> Option<Signal> {
        if self.init.results().deadline.killed() {
            return Some(Signal::KILL);
        }
        self.timed_out().then_some(Signal::TERM)
    }

    fn terminate(&self) {
        if !self.init.results().deadline.claim_for_host() {
            return;
        }
        match self.init.shared.isolation {
            Isolation::Namespaces => self.init.send(Message::Terminate),
            // Init can safely signal only its children and their groups. The host can reach all.
            Isolation::LandlockOnly => {
                descendants(self.init.pid).iter().for_each(ProcessInfo::terminate);
            }
        }
    }

    fn kill(&self) {
        self.leftovers.get_or_init(|| {
            let results = self.init.results();
            let outlived = results.status.get().is_some() && results.final_usage.get().is_none();
            let leftovers = outlived.then(|| descendants(self.init.pid))?;
            (!leftovers.is_empty()).then(|| unix::leftovers_note(&leftovers))
        });
        self.init.send(Message::Kill);
    }

    async fn wait(&self) -> io::Result<Exit> {
        let status = self.init.result(|results| &results.status).await.map(ExitStatus::from_raw);
        let code = status.and_then(|status| status.code()).map(|code| code.to_le_bytes()[0]);
        let signal = status.and_then(|status| status.signal()).map(signal_from_number);
        (code.map(Exit::Code).or(signal.map(Exit::Signal)))
            .ok_or_else(|| io::Error::other("something killed the sandbox's own init process"))
    }

    async fn over_limit(&self) -> Reason {
        self.limits.exceeded().await
    }

    async fn emptied(&self) {
        // Init sets this when it has reaped the last process.
        self.init.result(|results| &results.final_usage).await;
    }

    async fn sweep(&self) -> Report {
        self.kill();
        // Init's own exit takes a while, since its mounts are taken down. The files can be examined
        // meanwhile, as soon as no process of the command is left.
        let give_up_at = Instant::now() + DYING;
        let _ = timeout_at(give_up_at, self.emptied()).await;
        let mut report = self.examine_files().await;
        let survivors = (timeout_at(give_up_at, self.init.ended()).await.err())
            .map(|_| unix::survivors_note(&descendants(self.init.pid)));

        let of_the_network = self.network.close(&report.denials).await;
        report.denials.extend(of_the_network.denials);
        report.diagnostics.extend(of_the_network.diagnostics);
        report.diagnostics.extend(self.leftovers.get().cloned().flatten());
        report.diagnostics.extend(survivors);
        report
    }
}

impl SandboxTree {
    /// All of a run's end that touches files. It is done in one visit to a blocking thread.
    async fn examine_files(&self) -> Report {
        let (shared, snapshot) = (Arc::clone(&self.init.shared), Arc::clone(&self.snapshot));
        let (state, directories) = (self.state.clone(), self.init.directories());
        let examine = move || {
            let mut report = denials::collect(&shared.results);
            report.usage = shared.results.final_usage.get().map(usage);
            if let Some(plan) = shared.plan.get() {
                report.diagnostics.extend(quarantine::collect(&state, &plan.absent));
            }
            report.diagnostics.extend(denials::note_if_not_reported(&shared.results));
            report.diagnostics.extend(snapshot.notes(&report.denials));
            directories.as_deref().inspect(|directories| directories.remove_temporary());
            report
        };
        tokio::task::spawn_blocking(examine).await.unwrap_or_else(|error| {
            let mut report = Report::default();
            report.diagnostics.push(format!("{}: {error}", denials::NOT_REPORTED));
            report
        })
    }
}

fn usage(consumed: &Consumed) -> Usage {
    let time = |value: timeval| {
        Duration::from_secs(value.tv_sec.try_into().unwrap_or(0))
            + Duration::from_micros(value.tv_usec.try_into().unwrap_or(0))
    };
    let peak = u64::try_from(consumed.peak_kib).unwrap_or(0).saturating_mul(1024);
    unix::usage(time(consumed.user) + time(consumed.system), peak)
}
