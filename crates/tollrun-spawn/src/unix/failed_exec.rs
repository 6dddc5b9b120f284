//! The child that stands for a program that could not be executed.

use std::io;

use async_trait::async_trait;
use futures_util::stream;
use nix::errno::Errno;
use tollrun_completion::{Exit, Sandbox, Stream};

use super::exec::Exec;
use crate::{Child, Chunk, Input, Launch, ProcessTree, Report};

/// A process tree that has already exited with this code.
struct Exited(u8);

impl Exec {
    /// Makes the child for a failed `exec`. As under a shell, it writes why and exits with 127 or 126.
    ///
    /// It gives `None` if the fault is the system's and not the program's.
    pub fn failed_child(
        &self,
        error: &io::Error,
        launch: &Launch,
        sandbox: Sandbox,
    ) -> Option<Child> {
        let errno = Errno::from_raw(error.raw_os_error()?);
        let (code, why) = match errno {
            Errno::ENOENT => (127, "command not found"),
            Errno::EACCES => (126, "Permission denied: not an executable file"),
            Errno::ENOEXEC => (126, "not a program for this system; a script needs a #! line"),
            Errno::ENOTDIR
            | Errno::EISDIR
            | Errno::ELOOP
            | Errno::ENAMETOOLONG
            | Errno::ETXTBSY => (126, errno.desc()),
            _ => return None,
        };
        Some(self.exited_child(code, why, launch, sandbox))
    }

    /// Makes the child for an `exec` that has failed with `ENOENT` although the program is there.
    pub fn child_without_an_interpreter(&self, launch: &Launch, sandbox: Sandbox) -> Child {
        self.exited_child(127, "its interpreter was not found", launch, sandbox)
    }

    fn exited_child(&self, code: u8, why: &str, launch: &Launch, sandbox: Sandbox) -> Child {
        let message = format!("{}: {why}\n", self.program.to_string_lossy().escape_debug());
        let stream = if launch.request().split() { Stream::Stderr } else { Stream::Stdout };
        let output = Box::pin(stream::iter([Ok(Chunk::new(stream, message))]));
        let stdin = launch.piped_stdin().then(|| -> Input { Box::pin(tokio::io::sink()) });
        Child::new(Exited(code), output, sandbox).with_stdin(stdin)
    }
}

#[async_trait]
impl ProcessTree for Exited {
    fn is_running(&self) -> bool {
        false
    }

    fn terminate(&self) {}

    fn kill(&self) {}

    async fn wait(&self) -> io::Result<Exit> {
        Ok(Exit::Code(self.0))
    }

    async fn emptied(&self) {}

    async fn sweep(&self) -> Report {
        Report::default()
    }
}
