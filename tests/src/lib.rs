//! Fixtures for tests that run real commands.

#![forbid(unsafe_code)]
#![expect(clippy::unwrap_used, clippy::missing_panics_doc, reason = "a panic fails the test")]

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tollrun::sandbox::{Check, SandboxSpawner};

/// A workspace, a home and a state directory that belong to one test.
#[derive(Debug)]
pub struct Scratch {
    root: PathBuf,
    _removed_on_drop: tempfile::TempDir,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new_in(env::temp_dir())
    }
}

impl Drop for Scratch {
    /// Overlays leave directories of mode 0, which only root could remove as they are.
    fn drop(&mut self) {
        drop(Command::new("chmod").args(["-Rf", "u+rwX"]).arg(&self.root).status());
    }
}

impl Scratch {
    /// One that lies in this directory.
    pub fn new_in(parent: impl AsRef<Path>) -> Self {
        let directory = tempfile::tempdir_in(parent).unwrap();
        let root = directory.path().canonicalize().unwrap();
        for name in ["workspace", "home"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        Self { root, _removed_on_drop: directory }
    }

    /// A path below the root, which holds `workspace`, `home` and `state`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// Writes a file below the root, with the directories that lead to it.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// The variables that keep a command out of the real home, and let it find cargo without it.
    pub fn env(&self) -> [(&'static str, OsString); 4] {
        [
            ("PATH", env::join_paths(search_path()).unwrap()),
            ("HOME", self.path("home").into()),
            ("XDG_CONFIG_HOME", self.path("home/.config").into()),
            ("CARGO_HOME", self.path("home/.cargo").into()),
        ]
    }

    /// Makes the workspace a crate that builds, and whose one test fails.
    pub fn write_failing_crate(&self) {
        let manifest = "[package]\nname = \"sums\"\nedition = \"2024\"\n[workspace]\n";
        self.write("workspace/Cargo.toml", manifest);
        self.write("workspace/src/lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, 3); }");
        self.write("home/.gitconfig", "[user]\nname = test\nemail = test@example.invalid\n");
    }
}

/// Where a test's commands find programs: in the toolchain that runs the test, and then on this process's `PATH`.
fn search_path() -> Vec<PathBuf> {
    let cargo = env::var_os("CARGO").unwrap_or_else(|| env!("CARGO").into());
    let toolchain = Path::new(&cargo).parent().unwrap().to_owned();
    [toolchain].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())).collect()
}

/// Whether the host has these programs, and the sandbox tiers `full` and `landlock` if they are
/// named. If not, the test is to return, and this has said so. With `TOLLRUN_TEST_ALL`, it panics.
pub fn host_has(needs: &[&str]) -> bool {
    let on_path = |program: &str| search_path().iter().any(|path| path.join(program).is_file());
    let has = |need: &str| match need {
        "full" | "landlock" => TIERS.iter().any(|check| check.name == need && check.ok),
        program => on_path(program),
    };
    let Some(missing) = needs.iter().find(|need| !has(need)) else {
        return true;
    };
    assert!(env::var_os("TOLLRUN_TEST_ALL").is_none(), "this host lacks {missing}");
    // Not `eprintln`, whose output a passing test swallows.
    let test = thread::current().name().unwrap().to_owned();
    let line = format!("SKIPPED {test}: this host lacks {missing}\n");
    io::stderr().write_all(line.as_bytes()).unwrap();
    false
}

static TIERS: LazyLock<Vec<Check>> = LazyLock::new(|| {
    // On a thread of its own, since the caller may be inside a runtime.
    let diagnose = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(SandboxSpawner::new(Scratch::default().path("state")).diagnose()).checks
    };
    let checks = thread::spawn(diagnose).join().unwrap();
    let is_broken = |check: &Check| check.detail.contains("trial run");
    assert!(!checks.iter().any(is_broken), "a broken sandbox is no reason to skip: {checks:?}");
    checks
});

/// Whether any process has this text among its arguments. It sees into PID namespaces.
pub fn is_running(mark: &str) -> bool {
    fs::read_dir("/proc").unwrap().flatten().any(|entry| {
        let arguments = fs::read(entry.path().join("cmdline")).unwrap_or_default();
        arguments.split(|&byte| byte == 0).any(|argument| argument == mark.as_bytes())
    })
}

/// Whether a process exists and has not ended. An orphan may stay a zombie for a while.
pub fn is_alive(pid: &str) -> bool {
    let pid: u32 = pid.trim().parse().unwrap();
    assert!(Path::new("/proc/self/stat").exists(), "this test needs Linux's /proc");
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Waits for something that announces itself in no other way. The limit only ends a broken test.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

/// The README's example compiles.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

/// So do those of the guides, and most of them run.
#[cfg(doctest)]
#[doc = include_str!("../../docs/write-a-store.md")]
#[doc = include_str!("../../docs/single-crates.md")]
struct Guides;

/// So do those of the reference.
#[cfg(doctest)]
#[doc = include_str!("../../docs/running.md")]
#[doc = include_str!("../../docs/policy.md")]
#[doc = include_str!("../../docs/stores.md")]
struct Reference;
