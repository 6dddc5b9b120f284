//! Until its `exec`, a command's process has init's descriptors and the host's program. Both lead to the host's mounts.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;

use tollrun_tests::{Scratch, host_has};

use super::host;
use super::starting::{exits_with_zero, launch, session, until_ready};
use crate::linux::host::{Host, LandlockVersion};

/// Whether the program succeeds in this directory of the workspace.
async fn succeeds(scratch: &Scratch, program: &str, directory: &str) -> bool {
    let launch =
        launch(scratch, &[program]).with_directory(scratch.path("workspace").join(directory));
    match Arc::new(host(scratch)).spawn(launch).await {
        Ok(child) => exits_with_zero(child).await,
        Err(_) => false,
    }
}

#[tokio::test]
async fn neither_the_directory_nor_the_program_is_reached_through_a_descriptor() {
    if !host_has(&["full"]) {
        return;
    }
    let scratch = Scratch::default();
    let link_to = |directory: PathBuf| {
        let link = scratch.path("workspace/link");
        drop(std::fs::remove_file(&link));
        symlink(directory, link).unwrap();
    };
    link_to("/bin".into());
    assert!(succeeds(&scratch, "true", "link").await && succeeds(&scratch, "link/true", ".").await);

    // Init's descriptors have the numbers that they had in this process.
    let open = std::fs::read_dir("/proc/self/fd").unwrap().count();
    for number in 3..open + 30 {
        link_to(format!("/proc/self/fd/{number}/bin").into());
        assert!(!succeeds(&scratch, "true", "link").await, "as the directory: {number}");
        assert!(!succeeds(&scratch, "link/true", ".").await, "as the program: {number}");
    }
}

#[tokio::test]
async fn the_hosts_program_cannot_be_started_through_proc() {
    if !host_has(&["full"]) {
        return;
    }
    let scratch = Scratch::default();
    symlink("/proc/thread-self/exe", scratch.path("workspace/link")).unwrap();
    scratch.write("workspace/script", "#!/proc/self/exe --list\n");
    let executable = Permissions::from_mode(0o755);
    std::fs::set_permissions(scratch.path("workspace/script"), executable).unwrap();
    let host = Arc::new(host(&scratch));
    let session = session(&host, &scratch).await;

    // With `--list`, this program would run no test.
    for words in [&["/proc/self/exe", "--list"][..], &["./link", "--list"], &["./script"]] {
        let alone = host.spawn(launch(&scratch, words)).await;
        for refused in [alone, session.spawn(launch(&scratch, words)).await] {
            let reason = refused.unwrap_err().to_string();
            assert!(reason.contains("name the program by its own path"), "{words:?}: {reason}");
        }
    }
    let program = std::env::current_exe().unwrap();
    let by_its_path = launch(&scratch, &[program.to_str().unwrap(), "--list"]);
    assert!(exits_with_zero(host.spawn(by_its_path).await.unwrap()).await);
}

/// It looks at each new process over and over, and fails if one is open to it while that has the host's program.
const ONLOOKER: &str = "import os, sys
seen = set()
open('ready', 'w').close()
while not os.path.exists('done'):
    for pid in filter(str.isdigit, os.listdir('/proc')):
        try:
            program = os.readlink(f'/proc/{pid}/exe')
        except OSError:
            continue
        assert program != sys.argv[1]
        seen.add(pid)
assert len(seen) > 1";

#[tokio::test]
async fn without_landlock_a_sessions_other_runs_cannot_look_into_a_command_that_is_starting() {
    if !host_has(&["full", "python3"]) {
        return;
    }
    let scratch = Scratch::default();
    let host = Arc::new(Host { landlock: LandlockVersion::NONE, ..host(&scratch) });
    let session = session(&host, &scratch).await;
    let program = std::env::current_exe().unwrap();
    let onlooker = launch(&scratch, &["python3", "-c", ONLOOKER, program.to_str().unwrap()]);
    let onlooker = session.spawn(onlooker).await.unwrap();
    assert!(onlooker.unenforced().iter().any(|it| it == "own-program"));
    until_ready(&scratch).await;

    // The capability that has guarded it must be gone after its `exec`.
    let lacks_it =
        "sleep 0.02; test $((0x$(sed -n 's/^CapPrm:.//p' /proc/$$/status) >> 20 & 1)) = 0";
    for _ in 0..40 {
        let child = session.spawn(launch(&scratch, &["sh", "-c", lacks_it])).await.unwrap();
        assert!(exits_with_zero(child).await);
    }
    scratch.write("workspace/done", "");
    assert!(exits_with_zero(onlooker).await);
}
