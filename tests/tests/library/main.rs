//! Real commands through the library, with the real spawner and the file store.
#![cfg(test)]

mod approval;
mod caches;
mod ending;
mod environments;
mod executor;
mod handle;
mod network;
mod output;
mod plugins;
mod projects;
mod sandboxed;
mod secrets;
mod sessions;
mod sources;
mod spawner_alone;
mod starting;

use tollrun::artifact::ArtifactReader;
use tollrun::{
    AllowAll, Completion, LiveOutput, Outcome, Policy, Request, Run, Runner, RunnerBuilder,
    StartOptions, Tier,
};
use tollrun_tests::Scratch;

struct Host {
    scratch: Scratch,
    runner: Runner,
}

fn unconfined() -> Policy {
    Policy::default().with_tier(Tier::None)
}

impl Host {
    fn new() -> Self {
        Self::with(|builder| builder)
    }

    fn with(adjust: impl FnOnce(RunnerBuilder) -> RunnerBuilder) -> Self {
        let scratch = Scratch::default();
        let builder = tollrun::builder_in(scratch.path("state"), AllowAll);
        let runner =
            adjust(builder.policy(unconfined())).workspace(scratch.path("workspace")).build();
        Self { scratch, runner }
    }

    /// The request under the scratch home, except where it sets those variables itself.
    fn at_home(&self, request: Request) -> Request {
        let mut env = self.scratch.env().to_vec();
        env.retain(|(name, _)| !request.env().any(|(own, _)| own == *name));
        env.into_iter().fold(request, |request, (name, value)| request.with_env(name, value))
    }

    async fn run(&self, request: Request) -> Completion {
        self.runner.run(self.at_home(request)).await
    }

    async fn shell(&self, text: &str) -> Completion {
        self.run(Request::shell(text)).await
    }

    fn start_live(&self, request: Request) -> (Run, LiveOutput) {
        let options = StartOptions::new().with_live_output(true);
        let mut run = self.runner.start_with(self.at_home(request), options);
        let output = run.take_output().unwrap();
        (run, output)
    }

    /// Starts shell text, and returns once it has written something: a sign that it is ready.
    async fn start_until_output(&self, text: &str) -> (Run, String) {
        let (run, mut output) = self.start_live(Request::shell(text));
        let first = output.next_chunk().await.unwrap().bytes;
        (run, String::from_utf8(first.to_vec()).unwrap())
    }

    async fn stored(&self, completion: &Completion) -> Vec<u8> {
        let reader = ArtifactReader::open(self.runner.store(), completion.artifact_ref().unwrap());
        read_all(reader.await.unwrap()).await
    }
}

async fn read_all(mut reader: ArtifactReader) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(piece) = reader.next().await.unwrap() {
        bytes.extend_from_slice(&piece);
    }
    bytes
}

#[track_caller]
fn assert_outcome(completion: &Completion, expected: &str) {
    let shown = completion.outcome().to_string();
    assert!(shown.contains(expected), "{completion:#?}");
}

#[track_caller]
fn assert_prints(completion: &Completion, expected: &str) {
    assert_eq!((completion.outcome(), completion.tail()), (&Outcome::Exited { code: 0 }, expected));
}

#[tokio::test]
async fn cargo_and_git_do_real_work() {
    let host = Host::new();
    host.scratch.write_failing_crate();
    let cargo = |verb| host.run(Request::argv(["cargo", verb, "--offline", "--target-dir", "out"]));

    assert_outcome(&cargo("build").await, "exited with code 0");
    assert!(host.scratch.path("workspace/out/debug/libsums.rlib").exists());

    let tests = cargo("test").await;
    assert_outcome(&tests, "exited with code 101");
    assert!(tests.failed() && tests.tail().contains("test adds ... FAILED"), "{tests:#?}");

    assert_prints(&host.shell("git init -q && git add src && git commit -qm first").await, "");
    assert_prints(&host.run(Request::argv(["git", "log", "--format=%s"])).await, "first\n");
}
