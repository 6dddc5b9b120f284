//! `tollrun-spawn` without a runner.

use std::time::Duration;

use tollrun::spawn::{Exit, Launch, ProcessGroupSpawner, Signal, run, run_unconfined};
use tollrun::{Policy, Request, Secret};
use tollrun_tests::Scratch;

use crate::unconfined;

#[tokio::test]
async fn a_request_gets_its_directory_input_and_streams() {
    let scratch = Scratch::default();
    scratch.write("workspace/file", "read ");
    let request = Request::shell("cat file -; echo complaint >&2; exit 4")
        .with_cwd(scratch.path("workspace").to_str().unwrap())
        .with_stdin(vec![b'x'; 1 << 20])
        .with_split(true);
    let finished = run_unconfined(request).await.unwrap();
    assert_eq!((finished.exit, finished.timed_out), (Exit::Code(4), false));
    assert!(finished.stdout.starts_with(b"read x") && finished.stdout.len() == 5 + (1 << 20));
    assert_eq!(finished.unenforced, ["filesystem", "network", "processes"]);
    assert_eq!(finished.stderr, b"complaint\n");
}

#[tokio::test]
async fn a_timeout_stops_the_command_and_says_so() {
    let request = Request::argv(["sleep", "60"]).with_timeout(Duration::from_millis(20));
    let finished = run_unconfined(request).await.unwrap();
    assert_eq!((finished.exit, finished.timed_out), (Exit::Signal(Signal::TERM), true));
}

#[tokio::test]
async fn endless_output_and_a_revision_are_errors_with_a_remedy() {
    let launch = Launch::new(Request::argv(["yes"]), unconfined().with_output_limit(1000), ".");
    let error = run(&ProcessGroupSpawner::new(), launch).await.unwrap_err().to_string();
    assert!(error.contains("more than 1000 bytes"), "{error}");
    let error = run_unconfined(Request::shell("true").with_revision("main")).await.unwrap_err();
    assert!(error.to_string().contains("only a runner"), "{error}");
}

#[tokio::test]
async fn rules_on_commands_and_a_secret_without_a_value_are_not_passed_over() {
    let strict = Policy::from_toml("sandbox.tier = 'none'\ncommands.deny = ['git push']").unwrap();
    let unset = Request::shell("true").with_secret(Secret::from_env("TOLLRUN_NEVER_SET"));
    for (request, policy, complaint) in
        [(Request::shell("true"), strict, "[commands]"), (unset, unconfined(), "has no value")]
    {
        let ran = run(&ProcessGroupSpawner::new(), Launch::new(request, policy, ".")).await;
        assert!(ran.unwrap_err().to_string().contains(complaint));
    }
}
