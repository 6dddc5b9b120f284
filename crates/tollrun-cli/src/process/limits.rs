//! Clear errors for when this process reaches its limit on open files or on processes. Threads
//! count as processes.

use std::any::Any;
use std::io;
use std::os::fd::AsFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::RwLock;
use std::thread;

use anyhow::{Context, anyhow};
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use tollrun::completion::Reason;

pub(crate) const MORE_PROCESSES: &str = "end some processes, or raise `ulimit -u`";
const MORE_FILES: &str = "raise `ulimit -n`, the limit on open files";

/// What it takes to probe which sandbox tier works, with some to spare.
const FILES_FOR_A_PROBE: usize = 32;
const PROCESSES_FOR_A_PROBE: usize = 8;
/// Each of a session's 256 runs and jobs takes about ten.
const FILES_FOR_A_SESSION: rlim_t = 4096;

/// When its blocking pool cannot start a first thread, tokio returns no error, but panics with
/// this.
const NO_THREAD: &str = "OS can't spawn worker thread";

/// Keeps the panic that [`catch_thread_spawn_panic`] handles from being printed. Others still are.
pub(crate) fn silence_thread_spawn_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !is_thread_spawn_panic(panic.payload()) {
            print(panic);
        }
    }));
}

/// Turns tokio's panic at failing to start a thread into an error.
pub(crate) fn catch_thread_spawn_panic<T>(work: impl FnOnce() -> T) -> anyhow::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        if !is_thread_spawn_panic(&*panic) {
            panic::resume_unwind(panic);
        }
        anyhow!("cannot start a thread; {MORE_PROCESSES}")
    })
}

fn is_thread_spawn_panic(panic: &(dyn Any + Send)) -> bool {
    panic.downcast_ref::<String>().is_some_and(|message| message.starts_with(NO_THREAD))
}

/// Starts a thread for work that may block for ever. In tokio's pool, such work could take the only
/// thread that the limit allows, and all other work would queue behind it.
pub(crate) fn start_thread(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().spawn(work).map(drop).map_err(|error| {
        io::Error::other(format!("cannot start a thread: {error}; {MORE_PROCESSES}"))
    })
}

/// Raises the soft limit on open files, whose usual 1,024 is too few for a session's jobs. It goes no
/// higher than that needs, because commands inherit it.
pub(crate) fn make_room_for_jobs() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // If this fails, the run that meets the limit says so.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, FILES_FOR_A_SESSION.clamp(soft, hard), hard);
    }
}

pub(crate) fn is_out_of_files(error: &io::Error) -> bool {
    error.raw_os_error() == Some(Errno::EMFILE as i32)
}

/// The error's text, with the remedy if it ran into the limit on open files.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    let text = Reason::from_error(error.as_ref()).to_string();
    // This compares text, because some errors hold their cause only in their message.
    let is_limit = text.contains(&io::Error::from(Errno::EMFILE).to_string());
    if is_limit && !text.contains("ulimit -n") { format!("{text}; {MORE_FILES}") } else { text }
}

/// Checks that enough files and processes are left to probe the sandbox. A probe that failed on a
/// limit would be mistaken for a host that lacks the tier.
pub(crate) fn check_room_to_probe_sandbox() -> anyhow::Result<()> {
    let files = (0..FILES_FOR_A_PROBE).map(|_| io::stderr().as_fd().try_clone_to_owned());
    files.collect::<io::Result<Vec<_>>>().context("cannot try the sandbox")?;

    // The lock keeps each thread alive until all have started.
    let lock = RwLock::new(());
    let started = thread::scope(|scope| {
        let _held = lock.write();
        (0..PROCESSES_FOR_A_PROBE).try_for_each(|_| {
            thread::Builder::new().spawn_scoped(scope, || drop(lock.read())).map(drop)
        })
    });
    started.map_err(|error| anyhow!("cannot try the sandbox: {error}; {MORE_PROCESSES}"))
}
