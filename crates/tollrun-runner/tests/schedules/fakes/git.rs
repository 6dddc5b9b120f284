//! The process that makes a checkout. It answers as `checkout.sh` does.

use std::sync::Arc;
use std::{fs, io};

use async_trait::async_trait;
use futures_util::stream;
use tollrun_completion::{Exit, Sandbox, Stream};
use tollrun_spawn::{Child, Chunk, Launch, ProcessTree, Report, SpawnError};

use super::command::play_spawn;
use crate::paths::{Path, Step};
use crate::schedule::GitAnswer;
use crate::world::{COMMIT, ERROR, World};

struct Git(Arc<World>);

pub(super) async fn spawn(world: &Arc<World>, launch: &Launch) -> Result<Child, SpawnError> {
    let (checkout, stage) = (world.schedule.checkout.as_ref().unwrap(), launch.workspace());
    world.facts().stage = Some(stage.to_owned());
    play_spawn(world, Step::SpawnGit, checkout.spawn).await?;
    fs::create_dir(stage.join("tree")).unwrap();
    world.facts().trees += 1;

    let answer = match checkout.answer {
        GitAnswer::Garbled => "what?".to_owned(),
        GitAnswer::NoSuchDirectory => format!("{COMMIT}\nclean\n\nnot-there\n"),
        _ => format!("{COMMIT}\nclean\n\n\n"),
    };
    let chunks = [(Stream::Stdout, answer), (Stream::Stderr, world.words("fatal:"))];
    let output = stream::iter(chunks.map(|(stream, text)| Ok(Chunk::new(stream, text))));
    Ok(Child::new(Git(Arc::clone(world)), Box::pin(output), Sandbox::None))
}

#[async_trait]
impl ProcessTree for Git {
    fn is_running(&self) -> bool {
        true
    }

    fn terminate(&self) {}

    fn kill(&self) {}

    async fn wait(&self) -> io::Result<Exit> {
        let (world, checkout) = (&self.0, self.0.schedule.checkout.as_ref().unwrap());
        world.play(Step::WaitForGit, checkout.wait, ERROR).await?;
        world.facts().paths.insert(Path::Git(checkout.answer));
        let (code, outcome) = match checkout.answer {
            GitAnswer::CheckedOut => return Ok(Exit::Code(0)),
            GitAnswer::NoSuchCommit => (12, "denied"),
            GitAnswer::NoSuchDirectory => (0, "denied"),
            GitAnswer::Failed => (1, "error"),
            GitAnswer::Garbled => (0, "error"),
        };
        world.note(outcome);
        Ok(Exit::Code(code))
    }

    async fn emptied(&self) {}

    async fn sweep(&self) -> Report {
        Report::default()
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        self.0.facts().trees -= 1;
    }
}
