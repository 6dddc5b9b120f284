//! This test lowers a limit of its process, so it has a program to itself.
#![cfg(test)]
#![cfg(target_os = "linux")]

use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tollrun_socket::peer::{receive_proof, send_proof};
use tollrun_socket::{UnixStream, open_lock};

#[test]
fn a_proof_that_the_listener_has_no_room_for_is_not_taken_for_a_wrong_one() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let lock = open_lock(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("descriptor-limit")).unwrap();
    runtime.block_on(async {
        let (caller, listener) = UnixStream::pair().unwrap();
        send_proof(&caller, &lock).await.unwrap();
        assert!(receive_proof(&listener, &lock).await.unwrap());

        send_proof(&caller, &lock).await.unwrap();
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..limit }).unwrap();
        let received = receive_proof(&listener, &lock).await;
        setrlimit(Resource::Nofile, limit).unwrap();
        assert_eq!(Errno::from_io_error(&received.unwrap_err()), Some(Errno::MFILE));
    });
}
