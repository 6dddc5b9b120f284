//! Temporal workers, against a real server.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tollrun_tests::{eventually, is_running};

use crate::servers::{Postgres, S3, Temporal};
use crate::{Fleet, Process};

const COMMANDS: usize = 500;

impl Fleet {
    fn of(postgres: &Postgres, s3: &S3, temporal: &Temporal) -> Self {
        Self::with(&[
            ("TOLLRUN_LEDGER", postgres.url("lease=9")),
            ("TOLLRUN_SPOOL", s3.url()),
            ("TEMPORAL_ADDRESS", temporal.address.clone()),
            ("KEY", "open-sesame".to_owned()),
        ])
    }

    pub(crate) fn worker(&self, number: usize) -> Process {
        Process::start(
            &mut self.host(&number.to_string(), &["worker", "--secret", "KEY", "--max-runs", "8"]),
        )
    }

    /// Starts the example workflow.
    pub(crate) fn workflow(&self, steps: impl IntoIterator<Item = Value>) -> Process {
        self.scratch.write("steps", steps.into_iter().collect::<Value>().to_string());
        let example = Path::new(env!("CARGO_BIN_EXE_tollrun")).with_file_name("examples/workflow");
        Process::start(
            self.command(example.to_str().unwrap())
                .stdin(File::open(self.scratch.path("steps")).unwrap()),
        )
    }
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn effects(pause: &str) -> impl Iterator<Item = Value> {
    (0..COMMANDS)
        .map(move |it| json!({"command": format!("echo {it} >>effects; sleep {pause}; echo {it}")}))
}

#[test]
fn every_outcome_is_a_result_and_history_holds_no_secret() {
    let (postgres, s3, temporal) = (Postgres::new(), S3::new(), Temporal::new());
    let fleet = Fleet::of(&postgres, &s3, &temporal);
    let worker = fleet.worker(0);
    fleet.scratch.write("workspace/left", "open-sesame");
    let cases = [
        (json!({"command": "echo $KEY", "secrets": ["KEY"]}), "pass", "[secret:KEY]"),
        (json!({"argv": ["printenv", "KEY", "TOLLRUN_LEDGER"]}), "fail", r#""tail":"""#),
        (json!({"command": "sleep 60", "timeoutSeconds": 0.2}), "fail", r#""outcome":"timeout""#),
        (json!({"command": "touch ../outside"}), "fail", "filesystem.allow_write"),
        (json!({"command": "true", "secrets": ["TOLLRUN_LEDGER"]}), "fail", "has no secret"),
        (json!({"command": "true", "policy": {}}), "fail", "unknown field"),
        (json!({"command": "true", "timeoutSeconds": "5"}), "fail", "cannot be read"),
        (json!({"command": "cat left"}), "pass", "[secret:KEY]"),
        (json!({"command": "true", "cwd": ".."}), "fail", r#""outcome":"denied""#),
    ];
    let results = lines(&fleet.workflow(cases.iter().map(|it| it.0.clone())).output());
    assert_eq!(results.len(), cases.len());
    for (result, (_, verdict, sign)) in results.iter().zip(cases) {
        assert!(result["verdict"] == verdict && result.to_string().contains(sign), "{result}");
    }
    let history = temporal.cli("workflow show -w checks --detailed");
    assert!(history.contains("[secret:KEY]") && !history.contains("open-sesame"), "{history}");

    let mark = fleet.scratch.path("mark").display().to_string();
    let cancelled = fleet.workflow([json!({"command": format!("exec -a {mark} sleep 60")})]);
    eventually(|| is_running(&mark));
    temporal.cli("workflow cancel -w checks");
    assert_eq!(cancelled.json()["completion"]["outcome"], "cancelled");
    assert!(!is_running(&mark));

    let last = fleet.workflow([json!({"command": "echo >started; sleep 1"})]);
    eventually(|| fleet.file("started") == "\n");
    worker.signal(Signal::SIGTERM);
    assert_eq!((last.json()["verdict"].as_str(), worker.output()), (Some("pass"), String::new()));
}

#[test]
fn no_command_runs_twice_while_workers_and_servers_die() {
    let (postgres, mut s3, temporal) = (Postgres::new(), S3::new(), Temporal::new());
    let fleet = Fleet::of(&postgres, &s3, &temporal);
    let mut workers = [0, 1, 2].map(|number| fleet.worker(number));
    let workflow = fleet.workflow(effects("0.2"));
    let (mut random, began) = (1_u64, Instant::now());
    for stage in 1..=12 {
        while fleet.file("effects").lines().count() < stage * 30 {
            assert!(began.elapsed() < Duration::from_mins(5), "it is stuck at stage {stage}");
            sleep(Duration::from_millis(20));
        }
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        match (stage, (random >> 33) as usize % workers.len()) {
            (4, _) => {
                postgres.stop();
                postgres.start();
            }
            (8, _) => {
                s3.stop();
                s3.start();
            }
            (_, victim) => workers[victim] = fleet.worker(victim),
        }
    }
    let results = lines(&workflow.output());
    let (ledger, effects) =
        (lines(&fleet.text("reader", &["list", "--json"])), fleet.file("effects"));
    assert_eq!(results.len(), COMMANDS);

    let mut outcomes: BTreeMap<String, usize> = BTreeMap::new();
    for (number, result) in results.iter().enumerate() {
        let mut completion = result["completion"].clone();
        completion.as_object_mut().unwrap().remove("replayed");
        let ran = |it: &&Value| it["command"] == completion["command"] && it["spawned"] != false;
        assert_eq!(ledger.iter().filter(ran).collect::<Vec<_>>(), [&completion]);
        let count = effects.lines().filter(|it| *it == number.to_string()).count();
        assert!(
            count == 1 || count == 0 && completion["outcome"] == "unknown",
            "{count} of {completion}"
        );
        *outcomes.entry(completion["outcome"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    println!("{outcomes:?} in {:?}", began.elapsed());
    assert!(outcomes["unknown"] > 0 && outcomes["exited"] > COMMANDS / 2, "{outcomes:?}");
}

#[test]
#[ignore = "it measures"]
fn figures() {
    let (postgres, s3, temporal) = (Postgres::new(), S3::new(), Temporal::new());
    let mut fleet = Fleet::of(&postgres, &s3, &temporal);
    fleet.variables[0].1 = postgres.url("");
    fleet.text("reader", &["list"]);
    postgres.sql("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()");
    let (_workers, began) = ([0, 1, 2].map(|number| fleet.worker(number)), Instant::now());
    let results = lines(&fleet.workflow(effects("0")).output());
    println!("{COMMANDS} runs through Temporal in {:?}", began.elapsed());
    assert_eq!(results.iter().filter(|it| it["verdict"] == "pass").count(), COMMANDS);
    let each = "calls, round(mean_exec_time::numeric, 2), wal_bytes / calls, left(query, 70)";
    println!(
        "{}",
        postgres.sql(&format!("SELECT {each} FROM pg_stat_statements ORDER BY calls DESC"))
    );
}
