//! Reads are not watched where FUSE can be used. With it or without, the same is hidden and the same is reported.

use std::fs::File;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use tollrun_tests::{eventually, host_has, is_running};

use super::Done;
use crate::{Ran, TOLLRUN, User};

/// A thread that waits for init gives up its processor, and the kernel counts that.
const COUNT_THE_WAITS: &str = "import os, resource
waits = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
before = waits()
for _ in range(2000): os.close(os.open('main.py', os.O_RDONLY))
print('waits' if waits() - before > 1000 else 'does not wait')";

#[derive(Clone, Copy, Debug)]
enum Fuse {
    AsOnThisHost,
    /// The device opens, but cannot be mounted.
    Broken,
}

impl Fuse {
    const BOTH: [Self; 2] = [Self::AsOnThisHost, Self::Broken];

    fn works(self) -> bool {
        matches!(self, Self::AsOnThisHost) && can_open_the_device()
    }

    fn tollrun(self, user: &User) -> Command {
        if !matches!(self, Self::Broken) || !can_open_the_device() {
            return user.command(&TOLLRUN);
        }
        let mut command = user.command("unshare");
        if !geteuid().is_root() {
            command.arg("--map-root-user");
        }
        command.args([
            "--mount",
            "sh",
            "-c",
            r#"mount --bind /dev/null /dev/fuse && exec "$0" "$@""#,
            &TOLLRUN,
        ]);
        command
    }

    fn run(self, user: &User, text: &str) -> Done {
        user.done(&Ran::of(self.tollrun(user).args([
            "run",
            "--json",
            "--sandbox",
            "full",
            "-c",
            text,
        ])))
    }
}

fn can_open_the_device() -> bool {
    File::options().read(true).write(true).open("/dev/fuse").is_ok()
}

fn user_with_secrets() -> User {
    let user = User::default();
    for file in ["secret", "vault/key", "vault/open/file", "home/.ssh/key"] {
        user.0.write(file, "content");
    }
    user.policy(
        "[filesystem]\ndeny_read = ['../secret', '../vault']\nallow_read = ['../vault/open']",
    );
    user
}

#[test]
fn a_read_waits_only_where_doctor_says_so() {
    for fuse in Fuse::BOTH.into_iter().filter(|_| host_has(&["full", "python3", "unshare"])) {
        let user = User::default();
        user.0.write("workspace/main.py", COUNT_THE_WAITS);
        let (printed, said) = if fuse.works() {
            ("does not wait\n", "run at full speed")
        } else {
            ("waits\n", "FUSE cannot be used")
        };
        fuse.run(&user, "python3 main.py").prints(printed);
        let doctor = Ran::of(fuse.tollrun(&user).arg("doctor"));
        assert!(doctor.status == 0 && doctor.stdout.contains(said), "{fuse:?} {doctor:?}");
        let advises_another_mode = doctor.stdout.contains("chmod 666 /dev/fuse");
        assert!(!(advises_another_mode && can_open_the_device()), "{fuse:?} {doctor:?}");
    }
}

#[test]
fn each_hidden_read_is_counted_under_its_own_path_and_a_look_is_not() {
    for fuse in Fuse::BOTH.into_iter().filter(|_| host_has(&["full", "unshare"])) {
        let user = user_with_secrets();
        let text = "ls -ld ../secret ~/.ssh; test -e ~/.ssh/key; test -e ../vault/key; df
            for file in ../secret ../vault/key ~/.ssh/key; do
                for _ in $(seq 20); do cat $file & done; wait
            done; for _ in $(seq 20); do ls ../vault; done";
        let done = fuse.run(&user, text);
        done.fails_with(&[
            "read secret deny_read",
            "read vault/key deny_read",
            "read home/.ssh/key deny_read",
            "read vault deny_read",
        ]);
        let denials = done.0["denials"].as_array().unwrap();
        assert!(denials.iter().all(|it| it["count"] == 20), "{fuse:?} {done:?}");
        assert!(!done.text("tail").contains("content"), "{fuse:?} {done:?}");
    }
}

#[test]
fn a_job_that_reads_what_is_hidden_gets_the_denial() {
    if host_has(&["full"]) {
        let user = user_with_secrets();
        let text = "mkfifo /tmp/go; (read </tmp/go; cat ../secret) &";
        let first = user.sandboxed_with(&["--session", "dev"], text);
        let job = first.prints("").text("background");
        user.sandboxed_with(&["--session", "dev"], "echo >/tmp/go; cat ../vault/key")
            .fails_with(&["read vault/key deny_read"]);
        let job = user.done(&user.verb(&["wait", "--json", job]));
        assert_eq!(job.denials(), ["read secret deny_read"]);
    }
}

#[test]
fn reads_at_a_mask_outlive_neither_the_timeout_nor_the_host() {
    if !host_has(&["full"]) {
        return;
    }
    for signal in [None, Some(Signal::SIGSTOP), Some(Signal::SIGKILL)] {
        let user = user_with_secrets();
        let mark = format!("601.{}", std::process::id());
        // Init follows the first two paths too, and must not wait for the host on the way.
        user.outside("ln -s open ../vault/link");
        user.policy(
            "[filesystem]\ndeny_read = ['../secret', '../vault']\nallow_read = ['../vault/link']",
        );
        let text = "for path in ../vault/link/missing/a ../vault/$(printf %0300d); do
                while :; do : >$path; done 2>/dev/null &
            done; for _ in 1 2 3; do while :; do : <../secret; : >ready; done 2>/dev/null & done";
        user.0.write("workspace/script", format!("{text}; sleep {mark}"));
        let mut host =
            user.confined(&["--json", "--timeout", "5", "--", "bash", "script"]).spawn().unwrap();
        let pid = Pid::from_raw(host.id().cast_signed());
        eventually(|| user.0.path("workspace/ready").exists() && is_running(&mark));
        kill(pid, signal).unwrap();
        // A killed reader stays until the host has replied to it, so the one that sleeps is looked for.
        eventually(|| !is_running(&mark));
        if signal == Some(Signal::SIGKILL) {
            host.wait().unwrap();
            continue;
        }
        kill(pid, Signal::SIGCONT).unwrap();
        let done = user.done(&host.wait_with_output().unwrap().into());
        assert_eq!(
            (done.text("outcome"), done.denials()),
            ("timeout", vec!["read secret deny_read".to_owned()])
        );
    }
}

#[test]
fn a_hidden_file_that_the_host_replaces_is_hidden_again() {
    for fuse in Fuse::BOTH.into_iter().filter(|_| host_has(&["full", "unshare"])) {
        for replace in [
            "echo new >../next; mv ../next ../secret",
            "rm ../secret; sleep 0.2; echo new >../secret",
            "sed -i.old s/content/new/ ../secret",
            "rm ../secret; mkdir ../secret",
        ] {
            let user = user_with_secrets();
            let text = ": >ready; until [ -e go ]; do sleep 0.01; done
                while : <../secret; do sleep 0.01; done";
            let mut run = fuse.tollrun(&user);
            let run = run.args(["run", "--json", "--timeout", "60", "-c", text]).spawn().unwrap();
            eventually(|| user.0.path("workspace/ready").exists());
            user.outside(&format!("{replace}; : >go"));
            let done = user.done(&run.wait_with_output().unwrap().into());
            assert_eq!(
                (done.text("outcome"), done.denials()),
                ("exited", vec!["read secret deny_read".to_owned()])
            );
        }
    }
}

#[test]
fn a_hidden_file_stays_hidden_when_the_host_replaces_a_directory_above_it() {
    for fuse in Fuse::BOTH.into_iter().filter(|_| host_has(&["full", "unshare"])) {
        let user = User::default();
        user.0.write("settings/app/token", "old");
        user.policy("filesystem.deny_read = ['../settings/app/token']");
        // The second round shows that the directory which took the first one's place is looked at too.
        let text = "for round in 1 2; do
            : >ready$round; until [ -e go$round ]; do sleep 0.01; done
            while : <../settings/app/token; do sleep 0.01; done; done";
        let mut run = fuse.tollrun(&user);
        let run = run.args(["run", "--json", "--timeout", "60", "-c", text]).spawn().unwrap();
        for round in [1, 2] {
            eventually(|| user.0.path(&format!("workspace/ready{round}")).exists());
            user.outside(&format!(
                "mv ../settings ../old{round}; mkdir -p ../settings/app; echo new >../settings/app/token; : >go{round}"
            ));
        }
        let done = user.done(&run.wait_with_output().unwrap().into());
        assert_eq!(
            (done.text("outcome"), done.denials()),
            ("exited", vec!["read settings/app/token deny_read".to_owned()])
        );
    }
}

#[test]
fn a_mask_that_is_in_place_is_not_mounted_again_even_without_statx() {
    if host_has(&["full", "strace"]) {
        let count = "wc -l </proc/self/mountinfo";
        let printed = user_with_secrets().outside(&format!(
            "strace -f -o /dev/null -e trace=statx -e inject=statx:error=ENOSYS $TOLLRUN run --timeout 60 -c '
                before=$({count}); for _ in $(seq 100); do : >file; done; sleep 0.3; echo $(($({count}) - before))'"
        ));
        assert_eq!(printed, "0\n");
    }
}

#[test]
fn reads_are_watched_where_a_file_in_the_workspace_is_hidden() {
    if host_has(&["full", "python3"]) {
        let user = User::default();
        user.0.write("workspace/main.py", COUNT_THE_WAITS);
        user.0.write("workspace/.env", "content");
        user.policy("filesystem.deny_read = ['.env']");
        user.sandboxed("python3 main.py").prints("waits\n");
    }
}

#[test]
fn an_undumpable_program_and_a_path_with_dots_get_their_denials() {
    for fuse in Fuse::BOTH.into_iter().filter(|_| host_has(&["full", "python3", "unshare"])) {
        let user = user_with_secrets();
        // The call is `prctl(PR_SET_DUMPABLE, 0)`, which `ssh` makes too.
        user.0.write(
            "workspace/main.py",
            "import ctypes\nctypes.CDLL(None).prctl(4, 0)\nopen('../secret')",
        );
        user.0.write("vault/inner/file", "");
        fuse.run(&user, "python3 main.py; cat ../vault/inner/../open/file")
            .fails_with(&["read secret deny_read", "read vault/inner deny_read"]);
    }
}

#[test]
fn a_settings_file_without_its_secrets_has_ordinary_attributes() {
    if host_has(&["full", "python3"]) {
        let user = User::default();
        user.0.write("home/.npmrc", "color=true\n_authToken=made-up\n");
        let program = "import os, sys, time
path = sys.argv[1]
print(os.statvfs(path).f_namemax, os.listxattr(path), time.time() - os.stat(path).st_mtime < 3600)";
        user.0.write("workspace/main.py", program);
        user.sandboxed("python3 main.py ~/.npmrc").prints("255 [] True\n");
    }
}
