//! Sessions that live in this process. Those in holders are tested through the command line.

use tollrun::session::Sessions;
use tollrun::{Completion, Policy, Request, Session, StartOptions};
use tollrun_tests::{host_has, is_alive};

use crate::{Host, assert_outcome, assert_prints};

async fn shell(host: &Host, session: &Session, text: &str) -> Completion {
    session.run(host.at_home(Request::shell(text))).await
}

#[tokio::test]
async fn a_session_shares_nothing_with_another_or_with_its_runner() {
    if !host_has(&["full"]) {
        return;
    }
    let host = Host::with(|builder| builder.policy(Policy::default()));
    let [one, other] = ["one", "other"].map(|name| host.runner.session(name.parse().unwrap()));
    assert_prints(&shell(&host, &one, "export A=1; echo 2 >/tmp/file").await, "");
    let look = "echo [$A$(cat /tmp/file 2>/dev/null)]";
    assert_prints(&shell(&host, &one, look).await, "[12]\n");
    assert_prints(&shell(&host, &other, look).await, "[]\n");
    assert_prints(&host.shell(look).await, "[]\n");
    host.runner.shutdown().await;
}

#[tokio::test]
async fn its_jobs_are_cancelled_when_it_is_ended_or_dropped_or_its_runner_shuts_down() {
    for way in ["end", "drop", "shutdown"] {
        let host = Host::new();
        let session = host.runner.session("dev".parse().unwrap());
        let parent = shell(&host, &session, "sleep 600 & echo $!").await;
        let job = parent.details().background.clone().unwrap();
        assert!(is_alive(parent.tail()) && session.running() == [job.clone()]);
        match way {
            "end" => {
                session.end().await;
                assert_outcome(&shell(&host, &session, "true").await, "the session has ended");
            }
            "drop" => drop(session),
            _ => host.runner.shutdown().await,
        }
        assert_outcome(&host.runner.wait(&job).await.unwrap(), "cancelled");
        assert!(!is_alive(parent.tail()), "{way}");
    }
}

#[tokio::test]
async fn the_first_use_of_a_name_starts_its_session() {
    let host = Host::new();
    let (sessions, dev) = (Sessions::in_process(&host.runner), "dev".parse().unwrap());
    let count = async || {
        let request = host.at_home(Request::shell("export N=$((N + 1)); echo $N"));
        sessions.start(&dev, request, StartOptions::new()).wait().await
    };
    assert_prints(&count().await, "1\n");
    assert_prints(&count().await, "2\n");
    sessions.end(&dev).await.unwrap();
    assert!(sessions.end(&dev).await.is_err() && sessions.list().await.unwrap().is_empty());
    assert_prints(&count().await, "1\n");
    host.runner.shutdown().await;
}

#[tokio::test]
async fn newer_network_rules_hold_for_a_job_that_started_under_older_ones() {
    if !host_has(&["full", "curl"]) {
        return;
    }
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let open = Policy::from_toml(&format!("network.allowed_domains = ['localhost:{port}']"));
    let host = Host::with(|builder| builder.policy(open.unwrap()));
    let session = host.runner.session("dev".parse().unwrap());
    let text = format!("(until [ -e go ]; do sleep 0.01; done; curl -sfm 5 localhost:{port}) &");
    let job = shell(&host, &session, &text).await.details().background.clone().unwrap();

    let closed = StartOptions::new().with_policy(Policy::default());
    let go = session.start_with(host.at_home(Request::shell("touch go")), closed).wait().await;
    assert_prints(&go, "");
    assert!(host.runner.wait(&job).await.unwrap().failed());
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err(), "the job has reached the server");
    host.runner.shutdown().await;
}
