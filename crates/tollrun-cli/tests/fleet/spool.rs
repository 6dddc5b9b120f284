//! The S3 spool, against a real server.

use std::future::poll_fn;
use std::time::{Duration, SystemTime};

use tollrun::spool::{CreateOptions, SpoolError, SpoolStore, conformance};
use tollrun_spool_s3::S3Store;
use tollrun_tests::eventually;

use crate::servers::{PASSWORD, Postgres, S3, relay};
use crate::{Fleet, Process};

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms_and_lists_past_one_page() {
    let s3 = S3::new();
    let store = S3Store::from_url(&s3.url()).unwrap();
    conformance::check_shared(|| S3Store::from_url(&s3.url()).unwrap()).await.unwrap();

    // By name, the last block is on the second page of a thousand.
    assert!(s3.put("/runs/long/1-[1000-2000]", "x") && s3.put("/runs/long/1-2001", "end"));
    let key = "long".parse().unwrap();
    assert_eq!(store.length(&key).await.unwrap(), 2001 * (4 << 20) + 3);
    store.delete(&key).await.unwrap();
    assert!(s3.put("/runs/long/format", "tollrun-spool-s3 2"));
    assert!(store.length(&key).await.unwrap_err().to_string().contains("upgrade tollrun"));

    let wrong = S3Store::from_url(&s3.url().replace(PASSWORD, "wrong-horse")).unwrap();
    let complaint = wrong.length(&key).await.unwrap_err().to_string();
    assert!(complaint.contains("403") && !complaint.contains("horse"), "{complaint}");
}

#[test]
fn another_host_reads_while_the_run_goes_on_and_after_its_host_has_died() {
    let (postgres, s3) = (Postgres::new(), S3::new());
    let fleet =
        Fleet::with(&[("TOLLRUN_LEDGER", postgres.url("lease=3")), ("TOLLRUN_SPOOL", s3.url())]);
    let text = "seq 1000000; sleep 1.5; echo quiet; sleep 60";
    let owner = Process::start(&mut fleet.host("one", &["run", "--json", "--id", "a", "-c", text]));
    eventually(|| fleet.text("two", &["output", "a", "--tail", "1"]) == "quiet\n");
    assert_eq!(fleet.text("two", &["output", "a", "--grep", "^777777$"]), "777777:777777\n");

    let split = "echo a; sleep 0.6; echo b >&2; sleep 1.2; echo c";
    fleet.text("one", &["run", "--detach", "--split", "--id", "b", "-c", split]);
    assert_eq!(fleet.text("two", &["output", "b", "--follow", "--stream", "stdout"]), "a\nc\n");

    drop(owner);
    let lost = fleet.json("two", &["wait", "--json", "a"]);
    assert_eq!((&lost["outcome"], &lost["outputLines"]), (&"unknown".into(), &1_000_001.into()));
    assert!(fleet.text("two", &["gc", "--older-than", "0s"]).contains(" 2 "));
}

#[test]
fn keys_come_from_the_profile_and_are_never_mixed_with_another_token() {
    let s3 = S3::new();
    let endpoint = format!("http://127.0.0.1:{}", s3.port());
    // Should the keys be missed, the client asks this test's server for a role, and no other.
    let fleet = Fleet::with(&[
        ("AWS_METADATA_ENDPOINT", endpoint.clone()),
        ("AWS_SESSION_TOKEN", "someone-elses".to_owned()),
    ]);
    let keys = format!("[ci]\r\naws_access_key_id = key\r\naws_secret_access_key = {PASSWORD}\r\n");
    fleet.scratch.write("home/.aws/credentials", keys);
    fleet.scratch.write("home/.aws/config", "[profile process]\ncredential_process = true\n");
    let run = |url: &str, profile: &str| {
        let mut command = fleet.host("one", &["run", "--spool", url, "--", "echo", "stored"]);
        let output = command.env("AWS_PROFILE", profile).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let bare = format!("s3://bucket/runs?endpoint={endpoint}");
    assert_eq!(run(&s3.url(), ""), "stored\n");
    assert_eq!(run(&bare, "ci"), "stored\n");
    assert_eq!(run(&format!("{bare}&profile=ci"), "process"), "stored\n");
    assert!(run(&bare, "process").contains("credential_process, which is not supported"));
    assert!(run(&bare, "undefined").contains("check AWS_PROFILE"));
}

/// Answers 403 in place of 404, as Amazon's S3 does to a caller that may not list the whole bucket.
fn hiding_what_is_missing(to: u16) -> u16 {
    relay(to, |bytes| {
        if bytes.starts_with(b"HTTP/1.1 404 Not Found") {
            bytes[..22].copy_from_slice(b"HTTP/1.1 403 Forbidden");
        }
        true
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_403_means_missing_only_if_the_listing_agrees() {
    let s3 = S3::new();
    let port = hiding_what_is_missing(s3.port());
    let url = s3.url().replace(&s3.port().to_string(), &port.to_string());
    let (store, key) = (S3Store::from_url(&url).unwrap(), "a".parse().unwrap());
    assert!(matches!(store.read(&key, 0..1).await, Err(SpoolError::NotFound(_))));
    assert!(matches!(store.length(&key).await, Err(SpoolError::NotFound(_))));
    let mut writer = store.create(&key, CreateOptions::default()).await.unwrap();
    assert_eq!(store.read(&key, 0..1).await.unwrap(), "");
    writer.append(vec![b'x'; 4 << 20].into()).await.unwrap();
    writer.finish().await.unwrap();
    assert_eq!(store.read(&key, (4 << 20) - 1..u64::MAX).await.unwrap(), "x");

    for (user, key) in [("cannot-list", "missing"), ("cannot-read", "a")] {
        let store = S3Store::from_url(&url.replace("//key:", &format!("//{user}:"))).unwrap();
        let said = store.read(&key.parse().unwrap(), 0..1).await.unwrap_err().to_string();
        assert!(said.contains("s3:ListBucket") && said.contains("s3:GetObject"), "{said}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_lists_each_of_its_own_artifacts_once() {
    let (s3, began) = (S3::new(), SystemTime::now() - Duration::from_secs(2));
    let store = S3Store::from_url(&s3.url()).unwrap();
    // `long` spans two pages. The last three are not this store's.
    let objects = "a/format a-b/format a-b/1-0 long/format long/1-[0-1000] z/format loose b/1-0 team/c/format";
    for object in objects.split(' ') {
        eventually(|| s3.put(&format!("/runs/{object}"), "x"));
    }
    assert!(s3.put("/runs-too/d/format", "x"));

    // These leave empty directories behind.
    eventually(|| s3.put("/runs/deleted-[10-29]/format", "x"));
    for number in 10..30 {
        store.delete(&format!("deleted-{number}").parse().unwrap()).await.unwrap();
    }

    let (mut listing, mut found) = (store.list().unwrap(), Vec::new());
    while let Some(artifact) = poll_fn(|context| listing.as_mut().poll_next(context)).await {
        let artifact = artifact.unwrap();
        assert!((began..SystemTime::now()).contains(&artifact.modified));
        found.push(format!("{} {}", artifact.key, artifact.bytes));
    }
    found.sort();
    assert_eq!(found, ["a 0", "a-b 1", "long 4194304001", "z 0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_writer_does_not_bring_back_what_another_host_deleted() {
    let s3 = S3::new();
    let [store, other] = [(); 2].map(|()| S3Store::from_url(&s3.url()).unwrap());
    let key = "a".parse().unwrap();
    let mut writer = store.create(&key, CreateOptions::default()).await.unwrap();
    writer.append(vec![b'x'; 4 << 20].into()).await.unwrap();
    other.delete(&key).await.unwrap();
    writer.append("late".into()).await.unwrap();
    writer.finish().await.unwrap();
    assert!(matches!(other.length(&key).await, Err(SpoolError::NotFound(_))));
}
