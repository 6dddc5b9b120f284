//! Without Linux's `/proc`, a command's processes cannot be listed. Its group is still signalled.

use std::fmt;

use rustix::process::{Pid, Signal};

use crate::unix::PipeWatch;

#[derive(Clone)]
pub(super) enum Member {}

pub(super) fn find(_: Pid, _: bool, _: Option<i32>, _: &PipeWatch, _: &[Member]) -> Vec<Member> {
    Vec::new()
}

impl Member {
    pub(super) fn is_alive(&self) -> bool {
        match *self {}
    }

    pub(super) fn signal_outside(&self, _: Option<Pid>, _: Signal) {
        match *self {}
    }
}

impl fmt::Display for Member {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}
