//! An error keeps the one that caused it.

use std::error::Error;
use std::io::{self, ErrorKind};

use tollrun::Request;
use tollrun::completion::Reason;
use tollrun::ledger::LedgerError;
use tollrun::spawn::{Launch, ProcessGroupSpawner, Spawner};

use crate::{Host, unconfined};

#[tokio::test]
async fn a_spawn_error_has_the_systems_error() {
    let launch = Launch::new(Request::argv(["true", &"x".repeat(8 << 20)]), unconfined(), ".");
    let error = ProcessGroupSpawner::new().spawn(launch).await.unwrap_err();
    let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(source.kind(), ErrorKind::ArgumentListTooLong);
    assert_eq!(Reason::from_error(&error).as_str(), error.to_string());
}

#[tokio::test]
async fn a_lookup_error_has_the_ledgers_error() {
    let host = Host::new();
    host.scratch.write("state/ledger/ledger.sqlite", "no database".repeat(1000));
    let error = host.runner.status(&"x".parse().unwrap()).await.unwrap_err();
    assert!(error.source().unwrap().is::<LedgerError>(), "{error:?}");
    assert_eq!(Reason::from_error(&error).as_str(), error.to_string());
}
