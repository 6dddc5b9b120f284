//! A running sandbox, as a process tree.

use std::cell::LazyCell;
use std::io;
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use nix::errno::Errno;
use rustix::process::Signal;
use tollrun_completion::{Denial, Exit, Reason};
use tollrun_spawn::kit::{self, PipeWatch};
use tollrun_spawn::{ProcessTree, Report};

use super::init::{Journal, Order};
use super::limits::{Limits, descendants};
use super::network::Links;
use super::process::Init;
use super::quarantine::Quarantine;
use super::sockets::{self, Servers};
use super::tripwires::Tripwires;

/// How long killed processes get to die. One with much memory is slow to.
const DYING: Duration = Duration::from_secs(5);

pub(super) const UNWATCHED: &str = "[sandbox] denials are not reported";

pub(super) struct Tree {
    pub(super) init: Init,
    pub(super) links: Links,
    pub(super) limits: Limits,
    pub(super) tripwires: Tripwires,
    pub(super) quarantine: Quarantine,
    /// Set by the first kill: what it has to say about processes that outlived the first.
    pub(super) leftovers: OnceLock<Option<String>>,
    pub(super) _pipes: PipeWatch,
}

#[async_trait]
impl ProcessTree for Tree {
    fn is_running(&self) -> bool {
        self.init.results().status.get().is_none() && !self.init.has_ended()
    }

    fn timed_out(&self) -> bool {
        self.init.results().deadline.timed_out()
    }

    fn signal_sent(&self) -> Option<tollrun_completion::Signal> {
        self.init.results().deadline.signal_sent()
    }

    fn terminate(&self) {
        if !self.init.results().deadline.claim_for_host() {
            return;
        }
        if self.init.is_isolated() {
            return self.init.order(Order::Terminate);
        }
        let processes = descendants(self.init.pid);
        for signal in [Signal::TERM, Signal::CONT] {
            for process in &processes {
                process.signal_outside(None, signal);
            }
        }
    }

    fn kill(&self) {
        self.leftovers.get_or_init(|| {
            let results = self.init.results();
            let outlived = results.status.get().is_some() && results.usage.get().is_none();
            let leftovers = outlived.then(|| descendants(self.init.pid))?;
            (!leftovers.is_empty()).then(|| kit::leftovers_note(&leftovers))
        });
        self.init.order(Order::Kill);
    }

    async fn wait(&self) -> io::Result<Exit> {
        let status = self.init.result(|results| &results.status).await.map(ExitStatus::from_raw);
        let code = status.and_then(|status| status.code()).map(|code| code.to_le_bytes()[0]);
        let signal = status.and_then(|status| status.signal()).map(kit::signal_from_number);
        (code.map(Exit::Code).or(signal.map(Exit::Signal)))
            .ok_or_else(|| io::Error::other("something killed the sandbox's own init process"))
    }

    async fn over_limit(&self) -> Reason {
        self.limits.exceeded().await
    }

    async fn emptied(&self) {
        self.init.result(|results| &results.usage).await;
    }

    async fn sweep(&self) -> Report {
        self.kill();
        let survivors = (tokio::time::timeout(DYING, self.init.ended()).await.err())
            .map(|_| kit::survivors_note(&descendants(self.init.pid)));

        let results = self.init.results();
        let mut report = Report::default();
        report.usage = results.usage.get().map(kit::usage_of);
        let (journal, reached) = (&results.journal, meant_for_the_host(&results.journal).await);
        // Those that found no room cannot be examined. They count if their like were denied.
        let unexamined = if reached.is_empty() { 0 } else { journal.dialled.overflow() };
        report.denials = journal.denials.read().chain(reached).collect();
        report.diagnostics.extend(match journal.denials.overflow() + unexamined {
            0 => None,
            count => Some(format!("[sandbox] {count} more denials are not listed")),
        });
        if let Some(plan) = self.init.plan() {
            self.quarantine.collect(&plan.absent, &mut report).await;
        }
        self.links.close(&mut report).await;
        report.diagnostics.extend(results.listener.get().and_then(|it| it.err()).map(unwatched));
        report.diagnostics.extend(self.tripwires.notes(&report.denials));
        report.diagnostics.extend(self.leftovers.get().cloned().flatten());
        report.diagnostics.extend(survivors);
        report
    }
}

/// Without a server on the host, a connection would have failed outside the sandbox too.
async fn meant_for_the_host(journal: &Journal) -> Vec<Denial> {
    let address = |dialled: &Denial| dialled.target.parse::<SocketAddr>().ok();
    let is_own =
        |dialled: &Denial| address(dialled).is_some_and(|it| journal.ports.was_bound(it.port()));
    let mut dialled: Vec<Denial> = journal.dialled.read().filter(|it| !is_own(it)).collect();
    if dialled.is_empty() {
        return dialled;
    }
    let examine = move || {
        let (servers, named) = (LazyCell::new(Servers::on_the_host), LazyCell::new(sockets::named));
        dialled.retain(|dialled| match address(dialled) {
            Some(address) => servers.would_answer(address),
            None => named.contains(Path::new(&dialled.target)),
        });
        dialled
    };
    tokio::task::spawn_blocking(examine).await.unwrap_or_default()
}

fn unwatched(errno: Errno) -> String {
    let why = match errno {
        Errno::EBUSY => "an outer sandbox already watches system calls",
        errno => errno.desc(),
    };
    format!("{UNWATCHED}: {why}")
}
