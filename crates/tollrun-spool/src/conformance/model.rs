//! Random, concurrent calls, compared with a model of the trait.
//!
//! A few artifacts are played at once. In each round an artifact gets one change, and some reads
//! that race with it. A read may see the artifact as it was before the change, as it is after it,
//! or with part of an append.

use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::{join, join_all, try_join_all};

use super::handles::{Checked, Writer, may_fail};
use super::probe::{Probe, sample};
use super::races::{after_yields, race_to_create, write_after_delete};
use crate::{SpoolError, SpoolKey};

const ROUNDS: usize = 25;
/// The ends of the keys that are played at once. A run's keys differ in this way.
const SUFFIXES: [&str; 3] = ["", ".streams", ".index"];

#[derive(Clone, Copy, Debug)]
enum Change {
    Create { racers: usize },
    Append { bytes: usize },
    Finish,
    DropTheWriter,
    Delete,
    WriteToTheDeleted,
}

#[derive(Debug)]
enum Observation {
    Length,
    Read(Range<u64>),
}

enum Answer {
    Length(u64),
    Read(Range<u64>, Bytes),
}

/// What an artifact that exists must be like.
#[derive(Default)]
struct Model {
    appended: Vec<u8>,
    /// How much is known to be readable. A store that buffers may show more.
    readable: u64,
    is_finished: bool,
}

struct Artifact<'a> {
    probe: &'a Probe<'a>,
    key: SpoolKey,
    random: Rng,
    model: Option<Model>,
    writer: Option<Writer>,
    /// The writer that was open when the artifact was last deleted.
    old_writer: Option<Writer>,
    /// The size of the one append that overflows the store's buffer, until it is made.
    large_append: Option<usize>,
}

pub(super) async fn play(probe: &Probe<'_>, seed: u64) -> Checked {
    let (stem, mut random) = (SpoolKey::generate(), Rng::with_seed(seed));
    let mut artifacts = Vec::new();
    for suffix in SUFFIXES {
        artifacts.push(Artifact {
            probe,
            key: format!("{stem}{suffix}").parse()?,
            random: random.fork(),
            model: None,
            writer: None,
            old_writer: None,
            large_append: suffix.is_empty().then_some(probe.more_than_buffered()?),
        });
    }
    try_join_all(artifacts.into_iter().map(Artifact::play)).await.map(drop)
}

impl Artifact<'_> {
    async fn play(mut self) -> Checked {
        let mut changes = Vec::new();
        for _ in 0..ROUNDS {
            let change = self.choose_change();
            changes.push(change);
            self.round(change).await.map_err(|seen| format!("{seen}, after {changes:?}"))?;
        }
        match &self.model {
            Some(model) if model.is_finished => {
                self.probe.expect_whole(&self.key, &model.appended).await
            }
            Some(model) => self.probe.expect_prefix(&self.key, &model.appended).await.map(drop),
            None => self.probe.expect_missing(&self.key).await,
        }
    }

    fn choose_change(&mut self) -> Change {
        let (random, has_writer) = (&mut self.random, self.writer.is_some());
        match random.u8(..20) {
            0..4 if self.old_writer.is_some() => Change::WriteToTheDeleted,
            4..6 => Change::Delete,
            6 if has_writer => Change::DropTheWriter,
            7..9 if has_writer => Change::Finish,
            9..11 if has_writer => Change::Append { bytes: self.large_append.take().unwrap_or(0) },
            11..19 if has_writer => {
                let bits = random.u32(..17);
                Change::Append { bytes: random.usize(..=1 << bits) }
            }
            7..19 if self.model.is_some() => Change::Delete,
            _ => Change::Create { racers: random.usize(1..4) },
        }
    }

    fn choose_observation(&mut self) -> Observation {
        let length = self.model.as_ref().map_or(0, |model| model.appended.len() as u64);
        let random = &mut self.random;
        let mut offset = || match random.u8(..8) {
            0 => 0,
            1 => length,
            2 => u64::MAX,
            3 => (1 << random.u32(16..64)) + random.u64(..=length),
            _ => random.u64(..=length + 100),
        };
        let (start, end) = (offset(), offset());
        match random.u8(..8) {
            0..2 => Observation::Length,
            2 => Observation::Read(start..end),
            3..5 => Observation::Read(start.min(length)..u64::MAX),
            _ => Observation::Read(start.min(end)..start.max(end)),
        }
    }

    async fn round(&mut self, change: Change) -> Checked {
        let (store, key) = (self.probe.store, &self.key.clone());
        let observations = [(); 2].map(|()| (self.random.usize(..4), self.choose_observation()));
        let observing = join_all(observations.iter().map(|(yields, observation)| {
            after_yields(*yields, async move {
                match observation {
                    Observation::Length => store.length(key).await.map(Answer::Length),
                    Observation::Read(range) => {
                        let read = store.read(key, range.clone()).await;
                        read.map(|bytes| Answer::Read(range.clone(), bytes))
                    }
                }
            })
        }));
        let readable_before = self.model.as_ref().map(|model| model.readable);
        let yields = self.random.usize(..3);
        let (changed, answers) = join(after_yields(yields, self.apply(change)), observing).await;
        let mut deleted = changed?;

        for ((_, observation), answer) in observations.iter().zip(answers) {
            let verdict = match (&mut deleted, &mut self.model, answer) {
                // An artifact that is being deleted may fail or be short, but holds no wrong byte.
                (Some(model), _, answer) => {
                    may_fail(answer)?.map_or(Ok(()), |answer| model.check(0, answer))
                }
                (_, _, Err(SpoolError::NotFound(_))) if readable_before.is_none() => Ok(()),
                (_, _, Err(error)) => Err(format!("failed: {error}")),
                (_, None, Ok(_)) => Err("found an artifact that does not exist".to_owned()),
                (_, Some(model), Ok(answer)) => model.check(readable_before.unwrap_or(0), answer),
            };
            verdict.map_err(|seen| format!("{observation:?} {seen}"))?;
        }
        Ok(())
    }

    /// Makes the change in the store and in the model. Gives the model of what it deleted.
    async fn apply(&mut self, change: Change) -> Checked<Option<Model>> {
        let (probe, content_seed) = (self.probe, self.random.u64(..));
        match (change, self.writer.as_mut().zip(self.model.as_mut())) {
            (Change::Create { racers }, _) => {
                let mut winners = race_to_create(probe, &self.key, racers, 0).await?;
                let due = usize::from(self.model.is_none());
                if winners.len() != due {
                    return Err(format!("{} creates got the key, not {due}", winners.len()).into());
                }
                if let Some(winner) = winners.pop() {
                    (self.writer, self.model) = (Some(winner), Some(Model::default()));
                }
            }
            (Change::Append { bytes }, Some((writer, model))) if model.is_finished => {
                let answer = writer.append(sample(bytes.max(1), content_seed)).await;
                if !matches!(answer, Err(SpoolError::Finished)) {
                    return Err(format!("append gave {answer:?}, and should give Finished").into());
                }
                self.writer = None;
            }
            (Change::Append { bytes }, Some((writer, model))) => {
                let content = sample(bytes, content_seed);
                model.appended.extend_from_slice(&content);
                writer.append(content).await?;
                let due = (model.appended.len() as u64).saturating_sub(probe.store.max_buffered());
                model.readable = model.readable.max(due);
            }
            (Change::Finish, Some((writer, model))) => {
                writer.finish().await?;
                (model.is_finished, model.readable) = (true, model.appended.len() as u64);
            }
            (Change::Append { .. } | Change::Finish, None) => {}
            (Change::DropTheWriter, _) => self.writer = None,
            (Change::Delete, _) => {
                probe.store.delete(&self.key).await?;
                self.old_writer = self.writer.take().or(self.old_writer.take());
                return Ok(self.model.take());
            }
            (Change::WriteToTheDeleted, _) => {
                if let Some(mut writer) = self.old_writer.take() {
                    write_after_delete(&mut writer, sample(100, content_seed)).await?;
                }
            }
        }
        Ok(None)
    }
}

impl Model {
    /// The answer must be right for some length from `readable` up to all that was appended.
    fn check(&mut self, readable: u64, answer: Answer) -> Result<(), String> {
        let total = self.appended.len() as u64;
        let length_seen = match answer {
            Answer::Length(length) if (readable..=total).contains(&length) => length,
            Answer::Length(length) => {
                return Err(format!("gave {length}, and should give {readable} to {total}"));
            }
            Answer::Read(range, bytes) => {
                let (most, least) = (self.part(&range, total), self.part(&range, readable).len());
                if bytes.len() < least || !most.starts_with(&bytes) {
                    let (got, most) = (bytes.len(), most.len());
                    return Err(format!("gave {got} bytes that are not the {least} to {most} due"));
                }
                if bytes.is_empty() { 0 } else { range.start + bytes.len() as u64 }
            }
        };
        // What one reader has seen, no later one may miss.
        self.readable = self.readable.max(length_seen);
        Ok(())
    }

    /// What lies in `range` while the artifact has this length.
    fn part(&self, range: &Range<u64>, length: u64) -> &[u8] {
        let within = |offset: u64| usize::try_from(offset.min(length)).unwrap_or(usize::MAX);
        self.appended.get(within(range.start)..within(range.end)).unwrap_or_default()
    }
}
