//! What the command writes.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::stream;
use tollrun_completion::Stream;
use tollrun_scrub::{Scrubber, Secrets};
use tollrun_spawn::{Chunk, Output};

use crate::paths::{Branch, Step};
use crate::world::{ERROR, SECRET, World};

const BYTES_PER_READ: usize = 10;
const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

static SECRETS: LazyLock<Secrets> = LazyLock::new(|| Secrets::new([("TOKEN", SECRET)]).unwrap());

struct Writing {
    world: Arc<World>,
    reads: u8,
    /// The limit counts bytes as a scrubber lets them pass, and only a scrubber knows when that is.
    /// The oracle checks what they say without one.
    scrubbers: Vec<Scrubber>,
}

pub(super) fn of(world: Arc<World>) -> Output {
    let secrets = world.schedule.secret_at.map_or_else(Secrets::default, |_| SECRETS.clone());
    let scrubbers = STREAMS.map(|_| secrets.scrubber()).into();
    Box::pin(stream::unfold(Writing { world, reads: 0, scrubbers }, async |mut writing| {
        let world = Arc::clone(&writing.world);
        let (call, stream) = *world.schedule.process.reads.get(usize::from(writing.reads))?;
        let stream = if world.schedule.store.stream_map.is_some() { stream } else { STREAMS[0] };
        let chunk = world.play(Step::ReadOutput, call, ERROR).await.map(|()| writing.write(stream));
        Some((chunk, writing))
    }))
}

impl Writing {
    fn write(&mut self, stream: Stream) -> Chunk {
        let (index, filler) = (usize::from(stream == Stream::Stderr), b'a' + self.reads);
        let start = self.world.facts().raw_output[index].len();
        let byte_at = |offset: usize| {
            // The secret comes again every 40 bytes.
            let past = self.world.schedule.secret_at.and_then(|at| offset.checked_sub(at));
            *past.and_then(|past| SECRET.as_bytes().get(past % 40)).unwrap_or(&filler)
        };
        let bytes: Bytes = (start..start + BYTES_PER_READ).map(byte_at).collect();
        self.reads += 1;
        self.world.facts().raw_output[index].extend(&bytes);
        let passed = self.scrubbers[index].push(bytes.clone());
        self.pass(stream, &passed);
        Chunk::new(stream, bytes)
    }

    fn pass(&self, stream: Stream, bytes: &[u8]) {
        let mut facts = self.world.facts();
        facts.written.extend(bytes.iter().map(|&byte| (stream, byte)));
        let is_too_much = facts.written.len() as u64 > self.world.schedule.output_limit;
        drop(facts);
        if is_too_much {
            self.world.take(Branch::OverTheOutputLimit);
            self.world.note("killed");
        }
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        for (stream, scrubber) in STREAMS.into_iter().zip(std::mem::take(&mut self.scrubbers)) {
            self.pass(stream, &scrubber.finish());
        }
    }
}
