//! The PostgreSQL ledger, against a real server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tollrun::RunId;
use tollrun::ledger::{Depth, Ledger, Query, Selection, conformance};
use tollrun_ledger_postgres::PostgresLedger;
use tollrun_tests::{eventually, is_running};

use crate::servers::{PASSWORD, Postgres, relay};
use crate::{Fleet, Process};

fn fleet(postgres: &Postgres, parameters: &str) -> Fleet {
    Fleet::with(&[("TOLLRUN_LEDGER", postgres.url(parameters))])
}

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms_over_tls_after_many_hosts_start_at_once() {
    let postgres = Postgres::new();
    let certificate = postgres.scratch.path("data/server.crt");
    let url =
        postgres.url(&format!("lease=3&sslmode=verify-full&sslrootcert={}", certificate.display()));
    let open = || PostgresLedger::from_url(&url).unwrap();
    let starts: tokio::task::JoinSet<_> =
        (0..20).map(|_| open()).map(|it| async move { it.output_bytes().await.unwrap() }).collect();
    assert_eq!(starts.join_all().await, [0; 20]);
    conformance::check(open).await.unwrap();

    let complaint = async |url: &str| {
        let ledger = PostgresLedger::from_url(url).unwrap();
        ledger.read(&RunId::generate(), None).await.unwrap_err().to_string()
    };
    assert!(complaint(&postgres.url("sslmode=require")).await.contains("certificate"));
    postgres.sql("UPDATE tollrun_version SET version = 2");
    assert!(complaint(&url).await.contains("upgrade tollrun"));
}

#[test]
fn another_host_attaches_waits_and_kills() {
    let postgres = Postgres::new();
    let fleet = fleet(&postgres, "");
    let args = ["run", "--json", "--id", "a", "-c", "echo >>effects; sleep 60"];
    let owner = Process::start(&mut fleet.host("one", &args));
    eventually(|| fleet.file("effects") == "\n");
    let [attached, waiter] =
        [&args[..], &["wait", "--json", "a"]].map(|it| Process::start(&mut fleet.host("two", it)));
    let killed = fleet.json("three", &["kill", "--json", "a"]);
    assert_eq!(killed["outcome"], "cancelled");
    assert_eq!([owner.json(), waiter.json()], [killed.clone(), killed]);
    assert!(attached.json()["replayed"] == true && fleet.file("effects") == "\n");
}

#[test]
fn in_an_outage_nothing_starts_and_a_completion_waits_for_its_end() {
    let postgres = Postgres::new();
    let fleet = fleet(&postgres, "");
    let text = "echo >started; until [ -e go ]; do sleep 0.02; done; echo >ended";
    let owner = Process::start(&mut fleet.host("one", &["run", "--json", "--id", "a", "-c", text]));
    eventually(|| fleet.file("started") == "\n");
    assert!(postgres.stop());
    fleet.scratch.write("workspace/go", "");
    eventually(|| fleet.file("ended") == "\n");

    let refused = fleet.json("two", &["run", "--json", "-c", "echo >ran"]);
    let reason = refused["reason"].as_str().unwrap();
    assert!(
        reason.contains("PostgreSQL cannot be reached") && !reason.contains(PASSWORD),
        "{reason}"
    );
    assert!(refused["spawned"] == false && fleet.file("ran").is_empty());

    postgres.start();
    let completion = owner.json();
    assert_eq!((&completion["exitCode"], &completion["failed"]), (&0.into(), &false.into()));
    assert_eq!(fleet.json("two", &["show", "--json", "a"]), completion);
}

/// Passes bytes on until it is told to drop them, as a broken network does.
fn cable(to: u16, is_cut: &Arc<AtomicBool>) -> u16 {
    let is_cut = Arc::clone(is_cut);
    relay(to, move |_| !is_cut.load(Ordering::Relaxed))
}

#[test]
fn an_owner_that_is_cut_off_kills_its_command_before_a_retry_can_start() {
    let (postgres, is_cut) = (Postgres::new(), Arc::default());
    let fleet = fleet(&postgres, "lease=6");
    let mark = fleet.scratch.path("mark").display().to_string();
    let text = format!(
        "exec 9>lock; flock -n 9 || echo overlap >>effects; echo ran >>effects
         [ $(wc -l <effects) != 1 ] || exec -a {mark} sleep 60"
    );
    let args = ["run", "--json", "--id", "a", "--idempotent", "-c", &text];
    let by_cable = postgres
        .url("lease=6")
        .replace(&postgres.port.to_string(), &cable(postgres.port, &is_cut).to_string());
    let owner = Process::start(fleet.host("one", &args).env("TOLLRUN_LEDGER", by_cable));
    eventually(|| is_running(&mark));
    is_cut.store(true, Ordering::Relaxed);

    let retry = fleet.json("two", &args);
    assert_eq!((&retry["attempt"], fleet.file("effects")), (&2.into(), "ran\nran\n".into()));
    assert_eq!(owner.json()["outcome"], "unknown");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_record_is_named_and_fails_no_other() {
    let postgres = Postgres::new();
    let fleet = fleet(&postgres, "");
    for id in ["cut", "whole", "swapped"] {
        assert_eq!(fleet.text("one", &["run", "--id", id, "--", "echo", id]), format!("{id}\n"));
    }
    let ledger = PostgresLedger::from_url(&postgres.url("")).unwrap();
    let read = async |id| ledger.read(&RunId::new(id).unwrap(), None).await.unwrap().unwrap();
    let before = read("cut").await;
    assert!(ledger.find_damage(Depth::Thorough).await.unwrap().is_empty());
    postgres.sql(
        "UPDATE tollrun_attempts SET record = '{' WHERE id = 'cut';
         UPDATE tollrun_attempts SET record = (SELECT record FROM tollrun_attempts WHERE id = 'whole')
         WHERE id = 'swapped'",
    );

    let after = read("cut").await;
    let reason = after.damage.unwrap().to_string();
    assert!(
        ["damaged", "\"cut\"", "use a new id"].iter().all(|it| reason.contains(it)),
        "{reason}"
    );
    assert!(before.output.is_some() && after.output == before.output);
    assert_eq!((after.workspace, after.fingerprint), (before.workspace, before.fingerprint));
    let page = ledger.list(Query::new(Selection::All, 10)).await.unwrap();
    assert_eq!(page.iter().map(|it| it.damage.is_some()).collect::<Vec<_>>(), [true, false, true]);

    // More than one page of them, and as running records.
    postgres.sql(
        "INSERT INTO tollrun_attempts (id, attempt, named, fingerprint, workspace, record, expires_at)
         SELECT 'empty-' || generate_series(1, 300), 1, true, '', '', '', now()",
    );
    let found = ledger.find_damage(Depth::Thorough).await.unwrap();
    assert_eq!((found.len(), found[0].to_string()), (302, reason));
    assert!(found[301].to_string().contains("empty-300"));
}
