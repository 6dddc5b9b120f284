//! The SQLite ledger, with real files.
#![cfg(test)]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tollrun_completion::{Completion, Details, RecordedCommand, RunId, Running};
use tollrun_ledger::{Claim, Interruption, Ledger, LedgerError, SqliteLedger, conformance};

fn details() -> Details {
    Details::new(RunId::generate(), RecordedCommand::Shell("true".into()))
}

fn claim(details: &Details) -> Claim {
    Claim::new(Running::new(details), "print")
}

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms() {
    let directory = tempfile::tempdir().unwrap();
    conformance::check(|| SqliteLedger::new(directory.path().join("file:a?b#c"))).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn many_create_it_at_once_and_only_its_owner_can_read_it() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path().join("new");
    let ledgers = [(); 16].map(|()| SqliteLedger::new(&directory));
    assert_eq!(ledgers[0].read(&details().id, None).await.unwrap(), None);
    assert!(!directory.exists());

    let claim = claim(&details());
    let bids = futures_util::future::try_join_all(ledgers.iter().map(|it| it.claim(claim.clone())));
    assert_eq!(bids.await.unwrap().into_iter().flatten().count(), 1);
    for entry in fs::read_dir(&directory).unwrap().map(Result::unwrap) {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
        assert!(!entry.file_name().to_str().unwrap().starts_with('.'), "{entry:?}");
    }
}

#[tokio::test]
async fn a_newer_or_damaged_file_is_refused_and_left_untouched() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("ledger.sqlite");
    drop(SqliteLedger::new(&directory).claim(claim(&details())).await.unwrap());
    let good = fs::read(&path).unwrap();
    let with_byte = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();

    for (content, complaint) in [
        (with_byte(63, 2), "has version 2, and this release reads version 1; upgrade"),
        (with_byte(68, 0), "damaged"),
        (good[..good.len() / 2].to_vec(), "damaged"),
        ([&good[..4096], &vec![0xff; good.len() - 4096]].concat(), "damaged"),
        (b"not a database".repeat(100), "damaged"),
        (Vec::new(), "damaged"),
    ] {
        fs::write(&path, &content).unwrap();
        let ledger = SqliteLedger::new(&directory);
        let refusals = [
            ledger.claim(claim(&details())).await.err().unwrap(),
            ledger.read(&details().id, None).await.unwrap_err(),
        ];
        drop(ledger);
        assert!(refusals.iter().all(|it| it.to_string().contains(complaint)), "{refusals:?}");
        assert!(fs::read(&path).unwrap() == content, "{complaint}");
    }

    fs::rename(&path, directory.path().join("ledger.sqlite-wal")).unwrap();
    let refusal = SqliteLedger::new(&directory).claim(claim(&details())).await.err().unwrap();
    assert!(refusal.to_string().contains("write-ahead log") && !path.exists(), "{refusal}");
}

#[tokio::test]
async fn an_owner_whose_lock_was_deleted_is_told_and_cannot_settle() {
    let (directory, details) = (tempfile::tempdir().unwrap(), details());
    let ledger = SqliteLedger::new(&directory);
    let lease = ledger.claim(claim(&details)).await.unwrap().unwrap();
    let files = fs::read_dir(directory.path().join("leases")).unwrap();
    let lock = files.map(|it| it.unwrap().path()).find(|path| path.is_file()).unwrap();
    fs::remove_file(lock).unwrap();

    let completion = Completion::unknown("lost", details);
    assert!(ledger.settle_lost(&completion).await.unwrap());
    assert_eq!(lease.interruption().await, Interruption::Lost);
    assert!(matches!(lease.settle(&completion).await, Err(LedgerError::LeaseLost)));
}

#[tokio::test]
async fn a_failure_of_the_file_system_is_the_errors_source() {
    let not_a_directory = tempfile::NamedTempFile::new().unwrap();
    let ledger = SqliteLedger::new(not_a_directory.path());
    let error = ledger.claim(claim(&details())).await.err().unwrap();
    let source: &std::io::Error =
        std::error::Error::source(&error).unwrap().downcast_ref().unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::NotADirectory);
    assert!(error.to_string().contains(&format!(": {source};")), "{error}");
}

#[test]
fn a_lease_leaves_no_file_and_a_dropped_one_is_lost_at_once() {
    let directory = tempfile::tempdir().unwrap();
    let files = || fs::read_dir(directory.path().join("leases")).unwrap().count();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().max_blocking_threads(1).build().unwrap().block_on(async {
        let (ledger, settled, dropped) = (SqliteLedger::new(&directory), details(), details());
        let lease = ledger.claim(claim(&settled)).await.unwrap().unwrap();
        lease.settle(&Completion::unknown("over", settled)).await.unwrap();
        assert_eq!(files(), 0);

        // While the only blocking thread is busy, the files can go only if the executor removes them.
        let lease = ledger.claim(claim(&dropped)).await.unwrap().unwrap();
        let (release, busy) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || busy.recv());
        drop(lease);
        assert_eq!(files(), 2);
        let lock = fs::read_dir(directory.path().join("leases")).unwrap();
        let lock = lock.map(|it| it.unwrap().path()).find(|path| path.is_file()).unwrap();
        fs::File::open(lock).unwrap().try_lock_shared().unwrap();

        drop(release);
        assert!(ledger.read(&dropped.id, None).await.unwrap().unwrap().lost);
        assert_eq!(files(), 0);
    });
}

#[tokio::test]
async fn an_error_of_sqlite_is_the_only_source() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("ledger.sqlite"), b"not a database".repeat(100)).unwrap();
    let error = SqliteLedger::new(&directory).read(&details().id, None).await.unwrap_err();
    let source = std::error::Error::source(&error).unwrap();
    assert!(error.to_string().contains(&format!(": {source};")), "{error}");
    assert!(source.source().is_none());
}
