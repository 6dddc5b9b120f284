//! The spool store.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tollrun_spool::{CreateOptions, SpoolError, SpoolKey, SpoolStore, SpoolWriter};

use super::{Fake, job};
use crate::paths::Step;
use crate::schedule::{Call, Fate};
use crate::world::{ERROR, World};

const AT_ONCE: Call = Call(0, Fate::Succeed);

struct OutputWriter(Arc<World>);

struct StreamMapWriter(Arc<World>);

async fn play(
    world: &World,
    step: Step,
    call: Call,
    outcome: Option<&'static str>,
) -> Result<(), SpoolError> {
    // Before there is an artifact, a failure only keeps the command from starting.
    let has_artifact = world.facts().succeeded(Step::CreateArtifact);
    world.facts().store_failed |= has_artifact && call.1 != Fate::Succeed;
    world.play(step, call, outcome).await.map_err(SpoolError::backend)
}

fn next_stream_map_call(world: &World) -> Call {
    let (nth, call) = world.schedule.store.stream_map.unwrap();
    if world.facts().calls(Step::WriteStreamMap) == nth { call } else { AT_ONCE }
}

async fn play_stream_map(world: &World) -> Result<(), SpoolError> {
    play(world, Step::WriteStreamMap, next_stream_map_call(world), ERROR).await
}

#[async_trait]
impl SpoolStore for Fake {
    async fn create(
        &self,
        key: &SpoolKey,
        _: CreateOptions,
    ) -> Result<Box<dyn SpoolWriter>, SpoolError> {
        let world = Arc::clone(&self.0);
        if world.facts().job.id.is_some() {
            return job::create_output(&world, key).await;
        }
        if key.as_str().ends_with(".streams") {
            play_stream_map(&world).await?;
            return Ok(Box::new(StreamMapWriter(world)));
        }
        play(&world, Step::CreateArtifact, world.schedule.store.create, ERROR).await?;
        Ok(Box::new(OutputWriter(world)))
    }

    async fn read(&self, _: &SpoolKey, _: Range<u64>) -> Result<Bytes, SpoolError> {
        unreachable!("a run only writes")
    }

    async fn length(&self, _: &SpoolKey) -> Result<u64, SpoolError> {
        unreachable!("a run only writes")
    }

    async fn delete(&self, _: &SpoolKey) -> Result<(), SpoolError> {
        unreachable!("a run only writes")
    }
}

#[async_trait]
impl SpoolWriter for OutputWriter {
    async fn append(&mut self, bytes: Bytes) -> Result<(), SpoolError> {
        let nth = self.0.facts().calls(Step::Append);
        let call = self.0.schedule.store.appends.get(nth).unwrap_or(&AT_ONCE);
        play(&self.0, Step::Append, *call, ERROR).await?;
        self.0.facts().stored.extend(bytes);
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        play(&self.0, Step::FinishArtifact, self.0.schedule.store.finish, ERROR).await?;
        if self.0.facts().store_failed {
            self.0.note("error");
        }
        Ok(())
    }
}

#[async_trait]
impl SpoolWriter for StreamMapWriter {
    async fn append(&mut self, bytes: Bytes) -> Result<(), SpoolError> {
        play_stream_map(&self.0).await?;
        self.0.facts().stream_map.extend(bytes);
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        // After an error the output is still finished, and only then does the runner hear of it.
        let call = next_stream_map_call(&self.0);
        let outcome = ERROR.filter(|_| matches!(call.1, Fate::Panic | Fate::Hang));
        play(&self.0, Step::WriteStreamMap, call, outcome).await
    }
}
