//! Every release must open version 1 of both stored forms. The fixtures are two runs, whose workspace is filled in.
#![cfg(test)]
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags, statfs, statx};
use tempfile::TempDir;
use tollrun_changes::{ChangeStore, Limits, UndoOptions};

struct Run {
    root: TempDir,
    store: ChangeStore,
}

impl Run {
    /// The workspace as the run has left it, and the content that it has kept.
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let run = Self { store: ChangeStore::new(root.path().join("store")), root };
        for (name, content) in [
            ("w/a", "new\n"),
            ("w/n", "\n"),
            ("store/run/pack", "old\n"),
            ("store/run/1", "gone\n"),
        ] {
            fs::create_dir_all(run.path(name).parent().unwrap()).unwrap();
            fs::write(run.path(name), content).unwrap();
            fs::set_permissions(
                run.path(name),
                std::os::unix::fs::PermissionsExt::from_mode(0o644),
            )
            .unwrap();
        }
        run
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    fn fill_in(&self, fixture: &str) -> String {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
        fixture.replace("BOOT", boot.trim()).replace("/WORKSPACE", self.path("w").to_str().unwrap())
    }

    fn write_manifest(&self, fixture: &str) {
        let text = self.fill_in(fixture);
        let checksum = crc32fast::hash(text.as_bytes());
        fs::write(self.path("store/run/manifest"), format!("{text}{checksum:08x}\n")).unwrap();
    }

    fn check(&self) {
        let changes = self.store.open("run").unwrap();
        let line = changes.summary().changes.unwrap().to_string();
        assert_eq!(line, "1 created, 1 modified, 2 deleted (a, d/b, l, …); not kept: node_modules");
        let plan = changes.plan_undo(&UndoOptions::new()).unwrap();
        plan.apply(&self.store.recorder("undo", Limits::new(0))).unwrap();
        assert_eq!(
            ["w/l", "w/d/b"].map(|it| fs::read_to_string(self.path(it)).unwrap()),
            ["old\n", "gone\n"]
        );
        assert!(!self.path("w/n").exists());
    }
}

#[test]
fn a_manifest_of_version_1_is_undone() {
    let run = Run::new();
    run.write_manifest(include_str!("fixtures/manifest-1.jsonl"));
    run.check();
}

#[test]
fn a_journal_of_version_1_is_finished_and_its_torn_records_are_passed_over() {
    let run = Run::new();
    let torn = "/WORKSPACE/a\n/WORKSPACE/\n{\"found\":[";
    let (start, rest) = include_str!("fixtures/journal-1.txt").split_once('\n').unwrap();
    let text = run.fill_in(&format!("\n{start}\n{torn}\n{rest}{torn}"));
    fs::write(run.path("store/run.journal"), text.replace('\n', "\0\0")).unwrap();
    assert!(run.store.recover("run").changes.unwrap().undoable);
    run.check();
}

#[test]
fn moved_trees_and_concealed_names_of_version_1_are_undone() {
    let (manifest, journal) = (
        include_str!("fixtures/manifest-1-moved.jsonl"),
        include_str!("fixtures/journal-1-moved.txt"),
    );
    for (is_recovered, shown) in [(false, "[secret:T]"), (true, "[withheld]")] {
        let run = Run::new();
        fs::create_dir(run.path("w/hunter22")).unwrap();
        let with_its_inode =
            |fixture: &str| fixture.replace("INODE", &inode(&run.path("w/hunter22")));
        if is_recovered {
            let text = run.fill_in(&with_its_inode(&format!("\n{journal}")));
            fs::write(run.path("store/run.journal"), text.replace('\n', "\0\0")).unwrap();
            run.store.recover("run");
        } else {
            run.write_manifest(&with_its_inode(manifest));
        }

        let changes = run.store.open("run").unwrap();
        assert!(changes.iter().map(|it| it.path).eq([PathBuf::from(shown)]));
        let recorder = run.store.recorder("undo", Limits::new(0));
        changes.plan_undo(&UndoOptions::new()).unwrap().apply(&recorder).unwrap();
        assert_eq!(recorder.finish().changes.unwrap().skipped, [shown, "node_modules"]);
        assert!(run.path("w/node_modules").is_dir() && !run.path("w/n").exists());
    }
}

/// A file's identity, as it is stored. An overlay has no lasting time of birth.
fn inode(path: &Path) -> String {
    let metadata = path.metadata().unwrap();
    let birth = statx(CWD, path, AtFlags::empty(), StatxFlags::BTIME).unwrap().stx_btime;
    let is_in_an_overlay = statfs(path).unwrap().f_type == 0x794c_7630;
    let born =
        if is_in_an_overlay { 0 } else { birth.tv_sec * 1_000_000_000 + i64::from(birth.tv_nsec) };
    format!(r#"{{"device":{},"number":{},"born":{born}}}"#, metadata.dev(), metadata.ino())
}

#[test]
fn a_later_version_asks_for_an_upgrade() {
    let run = Run::new();
    run.write_manifest(
        &include_str!("fixtures/manifest-1.jsonl").replace(r#""version":1"#, r#""version":2"#),
    );
    assert!(run.store.open("run").unwrap_err().to_string().contains("upgrade tollrun"));
}

#[test]
fn a_later_journal_asks_for_an_upgrade_and_is_left_as_it_is() {
    let run = Run::new();
    let later = include_str!("fixtures/journal-1.txt").replace(r#""version":1"#, r#""version":2"#);
    let text = run.fill_in(&format!("\n{later}")).replace('\n', "\0\0");
    fs::write(run.path("store/run.journal"), &text).unwrap();
    let recorded = run.store.recover("run");
    assert!(recorded.notes.concat().contains("upgrade tollrun"), "{recorded:?}");
    assert!(!recorded.changes.unwrap().tracked);
    assert_eq!(fs::read_to_string(run.path("store/run.journal")).unwrap(), text);
}
