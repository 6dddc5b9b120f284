//! The stores that ship with the crate.
#![cfg(test)]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tollrun_spool::*;

async fn create(store: &FileStore, key: &SpoolKey) -> Result<Box<dyn SpoolWriter>, SpoolError> {
    store.create(key, CreateOptions::default()).await
}

#[tokio::test]
async fn the_memory_store_conforms() {
    let store = MemoryStore::new();
    conformance::check_shared(|| store.clone()).await.unwrap();
}

#[tokio::test]
async fn the_file_store_conforms_and_the_suite_cleans_up() {
    let scratch = tempfile::tempdir().unwrap();
    conformance::check_shared(|| FileStore::new(scratch.path())).await.unwrap();
    let left: Vec<_> =
        fs::read_dir(scratch.path()).unwrap().map(|e| e.unwrap().file_name()).collect();
    assert_eq!(left, [".format"]);
}

#[tokio::test]
async fn only_the_owner_can_read_the_file_store() {
    let scratch = tempfile::tempdir().unwrap();
    let (spool, key) = (scratch.path().join("state/spool"), SpoolKey::generate());
    create(&FileStore::new(&spool), &key).await.unwrap();
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(spool.parent().unwrap()), mode(&spool)], [0o700; 2]);
    assert_eq!(mode(&spool.join(key.as_str())), 0o600);
}

#[tokio::test]
async fn many_stores_can_start_in_one_new_directory() {
    let scratch = tempfile::tempdir().unwrap();
    let spool = scratch.path().join("a/b/spool");
    let start = |_| async { create(&FileStore::new(&spool), &SpoolKey::generate()).await };
    futures_util::future::try_join_all((0..32).map(start)).await.unwrap();
    assert_eq!(fs::read_dir(spool).unwrap().count(), 33);
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_untouched() {
    let scratch = tempfile::tempdir().unwrap();
    let (store, key) = (FileStore::new(scratch.path()), SpoolKey::generate());
    create(&store, &key).await.unwrap();
    fs::write(scratch.path().join(".format"), "tollrun-spool 2\n").unwrap();
    for error in [
        create(&store, &SpoolKey::generate()).await.err().unwrap(),
        store.read(&key, 0..1).await.unwrap_err(),
        store.delete(&key).await.unwrap_err(),
    ] {
        assert!(error.to_string().contains("upgrade tollrun"), "{error}");
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn an_artifact_that_was_removed_cannot_be_finished() {
    let scratch = tempfile::tempdir().unwrap();
    let key = SpoolKey::generate();
    let mut writer = create(&FileStore::new(scratch.path()), &key).await.unwrap();
    fs::remove_file(scratch.path().join(key.as_str())).unwrap();
    writer.append("lost".into()).await.unwrap();
    assert!(writer.finish().await.unwrap_err().to_string().contains("was removed"));
}

/// `cargo xtask soak` sets the first seed.
#[tokio::test]
async fn generated_calls_agree_with_the_model() {
    let first: u64 = std::env::var("PROPTEST_RNG_SEED").map_or(100, |seed| seed.parse().unwrap());
    let scratch = tempfile::tempdir().unwrap();
    for seed in (0..10).map(|nth| first.wrapping_add(nth)) {
        conformance::check_generated(&MemoryStore::new(), seed).await.unwrap();
        conformance::check_generated(&FileStore::new(scratch.path()), seed).await.unwrap();
    }
}

#[tokio::test]
async fn a_failure_of_the_file_system_is_the_errors_source() {
    let not_a_directory = tempfile::NamedTempFile::new().unwrap();
    let store = FileStore::new(not_a_directory.path());
    let error = create(&store, &SpoolKey::generate()).await.err().unwrap();
    let source: &std::io::Error =
        std::error::Error::source(&error).unwrap().downcast_ref().unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::NotADirectory);
    assert!(error.to_string().contains(&format!(": {source};")), "{error}");
}
