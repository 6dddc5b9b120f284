//! The system's limits on open files and on processes, among which it counts threads.

use std::any::Any;
use std::io;
use std::os::fd::AsFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::RwLock;
use std::thread;

use anyhow::{Context, anyhow};
use nix::errno::Errno;

pub(crate) const MORE_PROCESSES: &str = "end some processes, or raise `ulimit -u`";
const MORE_FILES: &str = "raise `ulimit -n`, the limit on open files";

/// What a trial of the sandbox takes, with some to spare.
const FILES_FOR_A_TRIAL: usize = 32;
const PROCESSES_FOR_A_TRIAL: usize = 8;

/// tokio has no error for a blocking pool that cannot start its first thread. It panics with this.
const NO_THREAD: &str = "OS can't spawn worker thread";

/// Makes [`unless_out_of_threads`] quiet. Any other panic is printed as ever.
pub(crate) fn silence_the_panic_over_threads() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !is_over_threads(panic.payload()) {
            print(panic);
        }
    }));
}

/// Turns tokio's panic over a thread into an error.
pub(crate) fn unless_out_of_threads<T>(work: impl FnOnce() -> T) -> anyhow::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        if !is_over_threads(&*panic) {
            panic::resume_unwind(panic);
        }
        anyhow!("cannot start a thread; {MORE_PROCESSES}")
    })
}

fn is_over_threads(panic: &(dyn Any + Send)) -> bool {
    panic.downcast_ref::<String>().is_some_and(|message| message.starts_with(NO_THREAD))
}

/// For work that may block for ever. In tokio's pool it could take the only thread that the limit
/// allows, and all other work would queue behind it.
pub(crate) fn start_thread(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().spawn(work).map(drop).map_err(|error| {
        io::Error::other(format!("cannot start a thread: {error}; {MORE_PROCESSES}"))
    })
}

pub(crate) fn is_out_of_files(error: &io::Error) -> bool {
    error.raw_os_error() == Some(Errno::EMFILE as i32)
}

/// The error's text, with the remedy if it ran into the limit on open files.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    // By the text, since not every error on the way keeps its source.
    let is_limit = text.contains(&io::Error::from(Errno::EMFILE).to_string());
    if is_limit && !text.contains("ulimit -n") { format!("{text}; {MORE_FILES}") } else { text }
}

/// A trial that ran into a limit would pass for a host that lacks the tier.
pub(crate) fn check_room_for_a_trial() -> anyhow::Result<()> {
    let files = (0..FILES_FOR_A_TRIAL).map(|_| io::stderr().as_fd().try_clone_to_owned());
    files.collect::<io::Result<Vec<_>>>().context("cannot try the sandbox")?;

    // The lock keeps each thread alive until all have started.
    let lock = RwLock::new(());
    let started = thread::scope(|scope| {
        let _held = lock.write();
        (0..PROCESSES_FOR_A_TRIAL).try_for_each(|_| {
            thread::Builder::new().spawn_scoped(scope, || drop(lock.read())).map(drop)
        })
    });
    started.map_err(|error| anyhow!("cannot try the sandbox: {error}; {MORE_PROCESSES}"))
}
