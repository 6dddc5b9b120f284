//! A listener that accepts nothing, as when its process is stopped.
#![cfg(test)]
#![cfg(target_os = "linux")]

use std::io::ErrorKind;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, process, thread};

use tollrun_socket::{connect, listen};

#[test]
fn a_caller_gives_up_on_a_full_backlog_and_gets_through_once_there_is_room() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("full-{}.sock", process::id()));
    let listener = listen(&path).unwrap();
    // Linux takes one connection more than the backlog, and keeps it after its caller has gone.
    rustix::net::listen(&listener, 0).unwrap();
    drop(connect(&path).unwrap().unwrap());

    let ((sender, result), same_path) = (mpsc::channel(), path.clone());
    thread::spawn(move || sender.send(connect(&same_path)));
    let while_full = result.recv_timeout(Duration::from_secs(15));
    listener.accept().unwrap();
    let error = while_full.expect("the caller still waits").unwrap_err();
    let with_room = connect(&path);
    fs::remove_file(&path).unwrap();

    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().ends_with("continue it if it is stopped"), "{error}");
    assert!(with_room.unwrap().is_some());
}
