//! Who may call.
//!
//! A caller can have commands run or typed into, so a call from a sandbox would be a way out of it. A
//! sandbox hides the sockets, but only recent kernels can refuse a connection in the landlock tier. So a
//! caller must also be the same user, prove that it can write the sockets' directory, and be under no more
//! seccomp filters than the listener. Each sandboxed command is under one more than its host.
//!
//! The filters are looked up by the process id that the kernel noted when the peer connected or listened. If
//! that process has ended and its id has been reused, another process is judged in its place. `SO_PEERPIDFD`
//! would rule that out, but only from Linux 6.5 on. So the count of filters never admits a caller by itself:
//! the proof is needed too, and that depends on no process id.

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::Interest;
use tokio::net::UnixStream;

const ROOM_FOR_ONE_DESCRIPTOR: usize = rustix::cmsg_space!(ScmRights(1));

/// Sends one byte, with the descriptor of the directory's lock file, which is open for writing.
///
/// # Errors
/// The other side has gone.
pub async fn send_proof(stream: &UnixStream, lock: &File) -> io::Result<()> {
    let send = || {
        let (mut room, descriptors) =
            ([MaybeUninit::uninit(); ROOM_FOR_ONE_DESCRIPTOR], [lock.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        Ok(sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?)
    };
    stream.async_io(Interest::WRITABLE, send).await.map(drop)
}

/// Whether the caller has sent that same `lock` file, open for writing.
///
/// # Errors
/// The caller has gone. The error is `EMFILE` if this process could not take the descriptor.
pub async fn receive_proof(stream: &UnixStream, lock: &File) -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let receive = || {
        let mut room = [MaybeUninit::uninit(); ROOM_FOR_ONE_DESCRIPTOR];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let received = recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
        let first = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut sent)) => sent.next(),
            _ => None,
        };
        // Linux closes the descriptors that it cannot deliver, so any after the first do no harm. The buffer
        // has room for the first, so if that is cut off, the likely cause is the limit on open files.
        if first.is_none() && received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(Errno::MFILE.into());
        }
        Ok(first.map(File::from))
    };
    let Some(sent) = stream.async_io(Interest::READABLE, receive).await? else { return Ok(false) };
    let (theirs, ours) = (sent.metadata()?, lock.metadata()?);
    Ok((theirs.dev(), theirs.ino()) == (ours.dev(), ours.ino())
        && fcntl_getfl(&sent)? & OFlags::RWMODE == OFlags::WRONLY)
}

/// Whether the other side is this user's, and is confined no more than this process is.
pub fn is_trusted(stream: &UnixStream) -> bool {
    let Ok(peer) = stream.peer_cred() else { return false };
    let is_as_free = match seccomp_filters("self") {
        Ok(Some(own)) => {
            let theirs = peer.pid().and_then(|pid| seccomp_filters(&pid.to_string()).ok()?);
            theirs.is_some_and(|it| it <= own)
        }
        // Without `/proc` or seccomp there is nothing to compare, and no sandbox of tollrun's either.
        Ok(None) => true,
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    };
    is_same_user(stream) && is_as_free
}

/// Whether the other side is this user's.
pub fn is_same_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}

fn seccomp_filters(process: &str) -> io::Result<Option<u32>> {
    let status = fs::read(format!("/proc/{process}/status"))?;
    let status = String::from_utf8_lossy(&status);
    Ok(status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:")?.trim().parse().ok()))
}
