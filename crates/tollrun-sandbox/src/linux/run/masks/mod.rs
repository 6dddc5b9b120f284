//! Serves a run's masks, and has init note each read that runs into one.
//!
//! The kernel says only which thread has asked for a name. `/proc` says which call that thread is in, and init reads
//! the whole path from its memory, as it does for a watched call. The thread gets its reply after that.
//!
//! Init cannot serve the masks itself, since it would wait for ever if one of its own paths led into them.

mod fuse;

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use nix::errno::Errno;
use rustix::net::SendFlags;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, sleep, sleep_until};
use tollrun_init::{MaskedRead, Sysno};

use super::hosts_tmp::MissedFiles;
use super::init::{Init, receive, register};
use crate::linux::layout::masks::Masks;
use fuse::{Reply, Request};

/// A read is answered unreported after this time. A command that swaps links can make init wait for the very look-up that
/// waits for init.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct MaskServer {
    masks: Masks,
    /// The host's end of the socket pair to init.
    socket: AsyncFd<OwnedFd>,
    /// Init's working directory, which is a `/proc` with the ids that FUSE gives.
    proc: String,
    /// Init's own id in there.
    init: u32,
    /// The reads that wait for init, with their replies. Init has been sent the first.
    waiting: VecDeque<(MaskedRead, Reply)>,
    give_up_at: Instant,
}

impl MaskServer {
    pub(super) fn new(masks: Masks, socket: OwnedFd, init: &Init) -> io::Result<Self> {
        Ok(Self {
            masks,
            socket: register(socket)?,
            proc: format!("/proc/{}/cwd", init.pid),
            init: if init.shared.has_own_pid_namespace() { 1 } else { init.pid.cast_unsigned() },
            waiting: VecDeque::new(),
            give_up_at: Instant::now(),
        })
    }

    /// Returns when init has stopped serving the command. That closes the device, as any error does, and each call at a
    /// mask fails from then on.
    pub(super) async fn serve(mut self, missed: Arc<MissedFiles>) -> Option<()> {
        let (_, descriptors) = self.socket.async_io(Interest::READABLE, receive).await.ok()?;
        let [device, tmp] = descriptors.try_into().ok()?;
        missed.compare_with(tmp);
        let device = register(device).ok()?;
        loop {
            tokio::select! {
                biased;
                answer = self.socket.async_io(Interest::READABLE, receive) => {
                    self.take_answer(&device, &answer.ok().filter(|(it, _)| !it.is_empty())?.0)?;
                }
                () = sleep_until(self.give_up_at), if !self.waiting.is_empty() => {
                    self.finish_the_first(&device, false)?;
                }
                request = device.async_io(Interest::READABLE, read_a_request) => {
                    self.take_request(&device, &Request::parse(&request.ok()?)?).await?;
                }
            }
        }
    }

    async fn take_request(
        &mut self,
        device: &AsyncFd<OwnedFd>,
        request: &Request<'_>,
    ) -> Option<()> {
        let Some(reply) = request.reply_from(&self.masks) else { return Some(()) };
        if request.may_end_an_open(&reply)
            && request.thread != self.init
            && let Some(read) = self.read_behind(request).await
        {
            self.waiting.push_back((read, reply));
            return if self.waiting.len() == 1 { self.ask_about_the_first() } else { Some(()) };
        }
        send_reply(device, request.id, reply);
        Some(())
    }

    /// It gives `None` unless the request's thread is in an open for reading.
    async fn read_behind(&self, request: &Request<'_>) -> Option<MaskedRead> {
        let file = format!("{}/{}/syscall", self.proc, request.thread);
        let (start, mut call) = (Instant::now(), fs::read_to_string(&file).ok()?);
        // The thread wakes the host just before it sleeps, and only a sleeping thread shows its call.
        for attempt in (0..).take_while(|_| start.elapsed() < PATIENCE) {
            match attempt {
                _ if call != "running\n" => break,
                0..10 => thread::yield_now(),
                _ => sleep(Duration::from_millis(1)).await,
            }
            call = fs::read_to_string(&file).ok()?;
        }
        let mut fields = call.split(' ');
        let call = Sysno::new(fields.next()?.parse().ok()?)?;
        let mut argument = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
        MaskedRead::of_call(
            request.id,
            request.thread,
            call,
            [argument()?, argument()?, argument()?],
        )
    }

    /// An answer that comes too late matches nothing.
    fn take_answer(&mut self, device: &AsyncFd<OwnedFd>, answer: &[u8]) -> Option<()> {
        let first = self.waiting.front().map(|(read, _)| *read);
        let is_meant = |&is_refused: &bool| {
            first.is_some_and(|it| it.answer(is_refused).as_flattened() == answer)
        };
        [false, true]
            .into_iter()
            .find(is_meant)
            .map_or(Some(()), |it| self.finish_the_first(device, it))
    }

    /// A hidden directory with a readable path in it would seem to lack its files, so what the host has there is refused.
    fn finish_the_first(&mut self, device: &AsyncFd<OwnedFd>, is_refused: bool) -> Option<()> {
        let (read, reply) = self.waiting.pop_front()?;
        send_reply(device, read.request, if is_refused { Err(Errno::EACCES) } else { reply });
        self.ask_about_the_first()
    }

    fn ask_about_the_first(&mut self) -> Option<()> {
        let Some((read, _)) = self.waiting.front() else { return Some(()) };
        self.give_up_at = Instant::now() + PATIENCE;
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        rustix::net::send(&self.socket, read.encode().as_flattened(), flags).ok().map(drop)
    }
}

fn read_a_request(device: &OwnedFd) -> io::Result<Vec<u8>> {
    let mut request = Vec::with_capacity(fuse::REQUEST_BYTES);
    rustix::io::read(device, rustix::buffer::spare_capacity(&mut request))?;
    Ok(request)
}

fn send_reply(device: &AsyncFd<OwnedFd>, id: u64, reply: Reply) {
    // This fails if the request's thread is gone, and then there is nobody to tell.
    let _ = rustix::io::write(device, &fuse::encode(id, reply));
}
