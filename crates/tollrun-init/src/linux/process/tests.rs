//! A process's memory outlives it, whatever becomes of those around it.

use alloc::sync::Weak;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use super::*;
use crate::{Descriptors, Results};

/// The memory of a process that stays until it is killed, as long as the pipe is kept.
fn idle() -> (Arc<Memory>, Weak<Memory>, (PipeReader, PipeWriter)) {
    let pipe = io::pipe().unwrap();
    let memory = Memory::new(Program::HoldNamespaces { host: pipe.0.as_raw_fd() }).unwrap();
    (Arc::clone(&memory), Arc::downgrade(&memory), pipe)
}

#[test]
fn dropping_a_process_kills_and_reaps_it_and_then_frees_its_memory() {
    let (memory, observer, _pipe) = idle();
    let process = Process::start(memory, libc::CLONE_FILES).unwrap();
    let pid = process.pid();
    assert!(children::is_child(pid) && !process.has_ended());
    drop(process);
    assert!(!children::is_child(pid) && observer.upgrade().is_none());
}

#[test]
fn a_process_whose_helper_never_reported_is_still_owned() {
    let (memory, observer, _pipe) = idle();
    let task = Task::StartSibling { memory: Arc::clone(&memory), flags: libc::CLONE_FILES };
    let Ok(HelperReport::Finished(Ok(lost_report))) = run_helper([None, None], task) else {
        panic!("the helper failed")
    };

    let process = Process::adopt(memory, HelperReport::Killed).unwrap();
    assert_eq!(process.pid(), sys::to_int(lost_report));
    assert!(!process.has_ended() && observer.upgrade().is_some());
    drop(process);
    assert!(!children::is_child(sys::to_int(lost_report)) && observer.upgrade().is_none());
}

#[test]
fn memory_is_freed_after_a_reported_failure_and_kept_after_silence() {
    for (report, is_kept) in
        [(HelperReport::Finished(Err(Errno::EAGAIN)), false), (HelperReport::Killed, true)]
    {
        let (memory, observer, _pipe) = idle();
        assert!(Process::adopt(memory, report).is_err());
        assert_eq!(observer.upgrade().is_some(), is_kept, "{report:?}");
    }
}

#[test]
fn memory_is_kept_if_init_died_while_it_was_starting_the_command() {
    for was_starting in [false, true] {
        let (reader, _writer) = io::pipe().unwrap();
        let fd = reader.as_raw_fd();
        let shared = Arc::new(Shared {
            isolation: Isolation::LandlockOnly,
            pid_namespace: None,
            has_host_network: true,
            descriptors: Descriptors {
                channel: fd,
                host: fd,
                questions: -1,
                host_root: fd,
                joined_mounts: None,
                kept_overlays: None,
                journal: None,
                masks: None,
                stdio: [fd; 3],
            },
            plan: SetOnce::default(),
            results: Results::default(),
        });
        let init = Process::start_init(Arc::clone(&shared), None).unwrap();
        shared.results.command_shares_memory.store(was_starting, SeqCst);
        drop(init);
        assert_eq!(Arc::strong_count(&shared) > 1, was_starting);
    }
}

/// On a busy machine, the host can be killed before its timer has had a first turn.
#[test]
fn a_timer_whose_host_is_already_gone_still_keeps_the_timeout() {
    let mut gone = Command::new("true").spawn().unwrap();
    gone.wait().unwrap();
    let mut leader = Command::new("sleep").arg("20").process_group(0).spawn().unwrap();
    let timer = Timer {
        deadline: Arc::default(),
        wait_before_sigterm: Duration::from_millis(10),
        leader: leader.id().cast_signed(),
        host: gone.id().cast_signed(),
    };
    let _timer = Process::start(Memory::new(Program::Timer(timer)).unwrap(), libc::CLONE_FILES);
    assert_eq!(leader.wait().unwrap().signal(), Some(libc::SIGTERM));
}
