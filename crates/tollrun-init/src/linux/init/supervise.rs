//! Init's work while the command runs: answering calls, reaping, keeping the time, and obeying the
//! host.

use core::ops::ControlFlow;
use core::time::Duration;

use super::absent::AbsentMonitor;
use super::home::HomeRefresher;
use super::masks::MaskKeeper;
use super::processes::Processes;
use super::waiting::Waiter;
use super::watch::{BrokerState, Watcher, look_for_temporary_files, note_a_masked_read};
use crate::deadline::{Deadline, GRACE};
use crate::linux::kernel::sys::{self, Fd, RawFd};
use crate::linux::shared::plan::Plan;
use crate::linux::shared::results::Consumed;
use crate::linux::shared::{Message, Shared};

pub(super) struct EventLoop<'a> {
    shared: &'a Shared,
    plan: &'a Plan,
    processes: Processes<'a>,
    /// It fires at the timeout, and again when the grace after that is over.
    timer: Fd,
    /// Whether the timeout that counts is the job's, and no longer the command's.
    is_a_job: bool,
    absent: AbsentMonitor<'a>,
    home: Option<HomeRefresher<'a>>,
    masks: Option<MaskKeeper<'a>>,
    /// It fires while the broker has something to come back to.
    broker_timer: Option<Fd>,
}

/// What is left of the command when init stops serving it.
#[derive(PartialEq)]
enum Remaining {
    Nothing,
    MustBeKilled,
}

impl<'a> EventLoop<'a> {
    /// Opens all that it needs before the command starts, so that nothing can fail afterwards.
    pub(super) fn new(shared: &'a Shared, plan: &'a Plan, masks: Option<Fd>) -> sys::Result<Self> {
        let (processes, timer) = (Processes::new(shared)?, Fd::from_result(sys::make_timer()?));
        if let Some(wait) = plan.wait_before_sigterm {
            sys::set_timer(timer.raw(), wait, GRACE)?;
        }
        let absent = AbsentMonitor::new(&plan.absent)?;
        let home = plan.overlaid_home.as_deref();
        let home = home.and_then(|path| HomeRefresher::new(path, shared.descriptors.host_root));
        let broker_timer =
            plan.broker.as_ref().map(|_| sys::make_timer().map(Fd::from_result)).transpose()?;
        let masks = masks
            .map(|masks| MaskKeeper::new(&plan.actions, masks, shared.descriptors.host_root))
            .transpose()?;
        Ok(Self {
            shared,
            plan,
            processes,
            timer,
            is_a_job: false,
            absent,
            home,
            masks,
            broker_timer,
        })
    }

    /// Returns when no process is left. `first` is the command's first process.
    pub(super) fn run_until_empty(mut self, first: i32) {
        self.processes.first = first;
        let remaining =
            if self.plan.broker.is_some() { self.serve_as_a_broker() } else { self.serve(None) };
        // A process that waits at a mask cannot even die until the host has answered it, and the host may be
        // waiting for init.
        self.shared.descriptors.masks.map(sys::net::stop_sending);
        if remaining == Remaining::MustBeKilled {
            self.processes.kill_all(self.shared);
        }
        self.absent.catch_up();
        let results = &self.shared.results;
        if results.status.get().is_none() {
            look_for_temporary_files(self.shared, self.plan);
        }
        self.processes.first_status.map(|status| results.status.set(status));
        self.processes.last_status.map(|status| results.last_status.set(status));
    }

    /// It is not inlined, so that other runs do not touch the pages of its large frame.
    #[inline(never)]
    fn serve_as_a_broker(&mut self) -> Remaining {
        let mut state = BrokerState::EMPTY;
        self.serve(Some(&mut state))
    }

    /// Returns when the command is gone or is to be killed.
    fn serve(&mut self, broker: Option<&mut BrokerState>) -> Remaining {
        let results = &self.shared.results;
        let listener = results.listener.get().and_then(|listener| listener.ok());
        let broker_timer = self.broker_timer.as_ref().map_or(-1, Fd::raw);
        let watcher = listener
            .map(|it| Watcher::new(self.shared, self.plan, it, broker.zip(Some(broker_timer))));
        let Ok(mut watcher) = watcher.transpose() else { return Remaining::MustBeKilled };
        if watcher.is_none() {
            self.absent.suspect_throughout();
        }
        let (mut sources, mut waiter) = (self.sources(listener), Waiter::default());
        let mut is_past_the_timeout = false;

        while waiter.wait(&mut sources).is_ok() {
            let [calls, mount_table, mask_signals, mask_timer, home_signals, others @ ..] =
                &mut sources;
            let [home_timer, masked_reads, broker_timer, deaths, timer, others @ ..] = others;
            let [absent_timer, channel, host] = others;
            // These come first, so that a call which waits sees the change.
            let may_lack_a_mask = mount_table.revents != 0 || mask_timer.revents != 0;
            self.masks.iter().filter(|_| mask_signals.revents != 0).for_each(MaskKeeper::on_signal);
            self.masks.iter().filter(|_| may_lack_a_mask).for_each(MaskKeeper::put_back);
            self.home
                .iter()
                .filter(|_| home_signals.revents != 0)
                .for_each(HomeRefresher::on_signal);
            self.home.iter().filter(|_| home_timer.revents != 0).for_each(HomeRefresher::on_timer);
            match &mut watcher {
                Some(watcher) if calls.revents & libc::POLLIN != 0 => {
                    // If nobody can answer the command's calls, it would hang.
                    let Ok(()) = watcher.take_a_call(|call| self.absent.note_call(&call)) else {
                        break;
                    };
                }
                _ if calls.revents != 0 => calls.fd = -1,
                _ => {}
            }
            if masked_reads.revents != 0
                && note_a_masked_read(self.shared, self.plan, masked_reads.fd).is_none()
            {
                waiter.replace(masked_reads, -1);
            }
            watcher.iter_mut().filter(|_| broker_timer.revents != 0).for_each(Watcher::on_timer);
            if deaths.revents != 0 {
                if !self.processes.take_deaths() {
                    return Remaining::Nothing;
                }
                waiter.replace(deaths, self.processes.source());
                self.outlive_the_first();
            }
            let is_asking = watcher.as_ref().is_some_and(Watcher::is_asking);
            if absent_timer.revents != 0 && !is_asking {
                self.absent.on_timer();
            }
            if host.revents != 0 {
                break;
            }
            if channel.revents != 0 && self.take_a_message(watcher.as_mut()).is_break() {
                break;
            }
            // While the host works on an answer, it may make a protected file. Other calls and the look at
            // those files wait until then.
            let is_asking = watcher.as_ref().is_some_and(Watcher::is_asking);
            [calls.events, broker_timer.events, absent_timer.events] =
                [if is_asking { 0 } else { libc::POLLIN }; 3];
            // The read fails if the timer has been set again since it fired.
            if timer.revents != 0 && sys::read(timer.fd, &mut [0; 8]).is_ok() {
                if is_past_the_timeout {
                    self.deadline().note_kill(self.is_running());
                    break;
                }
                is_past_the_timeout = true;
                if self.deadline().claim_for_timer(self.is_running()) {
                    self.terminate();
                }
            }
        }
        Remaining::MustBeKilled
    }

    /// What [`serve`](Self::serve) waits for, in the order in which it names them.
    fn sources(&self, listener: Option<RawFd>) -> [libc::pollfd; 13] {
        let (descriptors, masks, home) =
            (&self.shared.descriptors, self.masks.as_ref(), self.home.as_ref());
        let mut sources = [
            listener,
            masks.map(|masks| masks.mount_table.raw()),
            masks.map(|masks| masks.signals.raw()),
            masks.map(|masks| masks.timer.raw()),
            home.map(|home| home.signals.raw()),
            home.map(|home| home.timer.raw()),
            masks.and(descriptors.masks),
            self.broker_timer.as_ref().map(Fd::raw),
            Some(self.processes.source()),
            Some(self.timer.raw()),
            Some(self.absent.timer.raw()),
            Some(descriptors.channel),
            Some(descriptors.host),
        ]
        .map(|source| sys::readable(source.unwrap_or(-1)));
        let [_, mount_table, ..] = &mut sources;
        mount_table.events = libc::POLLPRI;
        sources
    }

    /// It breaks if the command is to be killed.
    fn take_a_message(&mut self, watcher: Option<&mut Watcher<'_>>) -> ControlFlow<()> {
        match self.shared.receive() {
            Message::Terminate => self.terminate(),
            Message::Signal(number) => self.processes.signal_all(number.into()),
            Message::Answer(answer) => {
                let resumed =
                    watcher.map(|it| it.resume(answer, |call| self.absent.note_call(&call)));
                if resumed.is_some_and(|resumed| resumed.is_err()) {
                    return ControlFlow::Break(());
                }
            }
            Message::Kill | Message::Start => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }

    fn is_running(&self) -> bool {
        self.is_a_job || self.shared.results.status.get().is_none()
    }

    /// Reports that the first process has ended while others go on, if it has just done so.
    fn outlive_the_first(&mut self) {
        let results = &self.shared.results;
        let (Some(status), None) = (self.processes.first_status, results.status.get()) else {
            return;
        };
        look_for_temporary_files(self.shared, self.plan);
        if let Some(job) = self.plan.job
            && libc::WIFEXITED(status)
            && !results.deadline.is_claimed()
        {
            // The run may now settle before its processes are gone, so its account is brought up to date.
            self.absent.catch_up();
            results.usage_of_the_first.set(Consumed::by_children());
            let wait = job.wait_before_sigterm.unwrap_or(Duration::ZERO);
            self.is_a_job = sys::set_timer(self.timer.raw(), wait, GRACE).is_ok();
        }
        results.status.set(status);
        self.shared.notify_host();
    }

    fn deadline(&self) -> &Deadline {
        let results = &self.shared.results;
        if self.is_a_job { &results.job_deadline } else { &results.deadline }
    }

    fn terminate(&self) {
        self.processes.signal_all(libc::SIGTERM);
        self.processes.signal_all(libc::SIGCONT);
    }
}
