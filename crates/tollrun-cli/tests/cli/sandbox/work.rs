//! Ordinary work with real tools: it succeeds, is denied nothing, and leaves only what it made.

use std::process::Child;

use tollrun_tests::{eventually, host_has};

use crate::{Ran, User};

/// Runs `text` in an empty workspace, which must then hold exactly `made`.
#[track_caller]
fn check(tools: &[&str], text: &str, output: &str, made: &str) {
    if host_has(&[&["full"], tools].concat()) {
        let user = User::default();
        let done = user.sandboxed(&format!("set -e; {text}"));
        assert_eq!(
            (done.prints(output).text("sandbox"), done.list("diagnostics")),
            ("full", vec![])
        );
        assert_eq!(user.outside("echo $(ls -A)").trim(), made);
    }
}

#[track_caller]
fn check_python(program: &str, output: &str) {
    check(
        &["python3"],
        &format!("cat >main.py <<'END'\n{program}\nEND\npython3 main.py"),
        output,
        "main.py",
    );
}

const GIT_WORK: &str = "set -e; echo b >new; git add -A; git commit -qm second; echo c >stray
    git stash -qu; git worktree add -q --detach inner; git -C inner status --short
    git worktree remove inner; git gc -q; git status --short; git log --format=%s";

#[test]
fn git_init_works_and_the_new_hooks_are_named() {
    if host_has(&["full"]) {
        let user = User::with_repository();
        user.outside("rm -rf .git");
        let done = user.sandboxed(&format!("git init -q; {GIT_WORK}"));
        let notes = ["config", "hooks"].map(|name| {
            format!("[sandbox] protected path \"workspace/.git/{name}\" appeared during the run")
        });
        assert_eq!(done.prints("second\n").list("diagnostics"), notes);
    }
}

#[test]
fn git_works_in_a_repository_a_linked_worktree_and_a_submodule() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::with_repository();
    user.outside(
        "git worktree add -q ../linked; git clone -q . ../origin; git clone -q . ../super
         git -C ../super -c protocol.file.allow=always submodule -q add $PWD/../origin lib/module",
    );
    for (workspace, hooks) in [
        ("../workspace", "workspace/.git/hooks"),
        ("../linked", "workspace/.git/hooks"),
        ("../super/lib/module", "super/.git/modules/lib/module/hooks"),
    ] {
        let args = ["--workspace", workspace];
        let done = user.sandboxed_with(&args, GIT_WORK);
        assert_eq!(done.prints("second\nfirst\n").list("diagnostics"), [""; 0]);
        user.sandboxed_with(&args, "echo >$(git rev-parse --git-path hooks)/pre-commit")
            .fails_with(&[&format!("write {hooks}/pre-commit unprotect")]);
    }
    let in_super = |text| user.sandboxed_with(&["--workspace", "../super"], text);
    in_super("touch .git/modules/lib/config").prints("");
    in_super("echo >.git/modules/lib/module/config; echo >lib/module/.git").fails_with(&[
        "write super/.git/modules/lib/module/config unprotect",
        "write super/lib/module/.git unprotect",
    ]);
    user.outside("mkdir .husky; git config core.hooksPath .husky");
    let done = user.sandboxed("echo >>.git/worktrees/linked/commondir; echo >.husky/pre-commit");
    done.fails_with(&["write workspace/.husky/pre-commit unprotect"]).notes("commondir\" changed");
}

#[test]
fn git_finds_a_repository_above_a_workspace_in_the_home() {
    if host_has(&["full"]) {
        let user = User::with_repository();
        user.outside("git clone -q . ~/project; mkdir ~/project/part");
        for _with_a_cache in [false, true] {
            let text = "git status -s; git log --format=%s; mkdir -p ~/.cache/a ${npm_config_cache:-~/.npm}";
            user.sandboxed_with(&["--workspace", "../home/project/part"], text).prints("first\n");
            user.outside("mkdir -p ~/.cache");
        }
    }
}

#[test]
fn git_status_shows_no_phantoms_during_or_after_a_run() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::with_repository();
    let text =
        "git status --short --ignored; : >.git/ready; until [ -e .git/go ]; do sleep 0.01; done";
    let run = user.confined(&["--json", "-c", text]).spawn().unwrap();
    eventually(|| user.0.path("workspace/.git/ready").exists());
    assert_eq!(user.outside("git status --short --ignored; : >.git/go"), "");
    user.done(&run.wait_with_output().unwrap().into()).prints("");
    assert_eq!(user.outside("git status --short --ignored"), "");
}

#[test]
fn cargo_runs_a_doctest() {
    let text = r#"mkdir src; printf '[package]\nname="a"\nedition="2024"\n[workspace]' >Cargo.toml
        printf '/// ```\n/// a::f()\n/// ```\npub fn f() {}' >src/lib.rs
        cargo test --offline 2>&1 | grep -c 'ok. 1 passed'"#;
    check(&["cargo"], text, "1\n", "Cargo.lock Cargo.toml src target");
}

#[test]
fn gcc_builds_under_parallel_make() {
    let text = r"echo 'int b(); int main() { return b(); }' >a.c; echo 'int b() { return 0; }' >b.c
        echo 'a: a.o b.o' >Makefile; make -sj4; ./a";
    check(&["make", "gcc"], text, "", "Makefile a a.c a.o b.c b.o");
}

#[test]
fn the_shells_own_habits_work() {
    let text = "echo t >$(mktemp); cat <<END\n$(seq 100000 | tail -1)\nEND
        diff <(echo a) <(echo a); echo x >/dev/stderr; echo y >/dev/stdout
        mkdir a b; echo x >a/f; ln a/f b/f; mv b/f b/g; mkdir -p \"$PWD/a/b\"; grep -r x . | sort
        head -c1 /dev/urandom >/dev/null; echo s >/dev/shm/s; mkfifo /tmp/f; cat /tmp/f & echo p >/tmp/f; wait";
    check(&[], text, "100000\nx\ny\n./a/f:x\n./b/g:x\np\n", "a b");
}

#[test]
fn ps_shows_the_run_and_nothing_else() {
    check(&["ps"], "ps -eo comm=; true", "bash\nps\n", "");
}

#[test]
fn python_multiprocessing_works() {
    let program = "import multiprocessing as m
if __name__ == '__main__':
    m.Lock()
    for method in 'fork', 'spawn', 'forkserver':
        with m.get_context(method).Pool(2) as pool: print(pool.map(abs, [-1]))
    with m.Manager() as manager: print(manager.list([2]))";
    check_python(program, "[1]\n[1]\n[1]\n[2]\n");
}

#[test]
fn python_threads_sockets_and_ptys_work() {
    let program = "import asyncio, errno, os, pty, socket
print(asyncio.run(asyncio.to_thread(abs, -1)), flush=True)
for path in 'own.sock', '/tmp/own.sock', '\\0own':
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(path); server.listen(); client.connect(path)
assert socket.socket(socket.AF_UNIX).connect_ex('own.sock') == errno.ECONNREFUSED
os.remove('own.sock')
pty.spawn(['sh', '-c', 'echo terminal >/dev/tty'])";
    check_python(program, "1\nterminal\n");
}

#[test]
fn a_server_on_loopback_is_started_and_queried() {
    let program = "import http.server as h, threading, urllib.request as u
h.SimpleHTTPRequestHandler.log_message = lambda *_: None
server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(u.urlopen(f'http://localhost:{server.server_port}').status)";
    check_python(program, "200\n");
}

#[test]
fn pythons_bytecode_cache_makes_no_noise() {
    if host_has(&["full", "python3"]) {
        let user = User::default();
        user.0.write("library/module.py", "print('loaded')");
        user.sandboxed("PYTHONPATH=../library python3 -c 'import module'").prints("loaded\n");
        assert_eq!(user.outside("ls ../library"), "module.py\n");
    }
}

#[test]
fn node_starts_children_and_workers() {
    let text = r#"node -e '
        const { execSync, spawnSync } = require("child_process");
        console.log(execSync("printf a") + spawnSync("cat", { input: "b" }).stdout);
        new (require("worker_threads").Worker)("console.log(`c`)", { eval: true })'"#;
    check(&["node"], text, "ab\nc\n", "");
}

#[test]
fn twenty_runs_share_a_workspace_while_the_host_rewrites_its_config() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::with_repository();
    let start = |number| {
        let text = format!("git log --format=%s && echo >{number} && echo >~/.cache/{number}");
        user.confined(&["--json", "-c", &text]).spawn().unwrap()
    };
    let runs: Vec<Child> = (0..20).map(start).collect();
    user.outside("for n in $(seq 100); do git config test.count $n; done");
    for run in runs {
        user.done(&run.wait_with_output().unwrap().into()).prints("first\n");
    }
    user.sandboxed("ls | wc -l; ls ~/.cache | wc -l").prints("21\n20\n");
}

#[test]
fn a_thousand_pipelines_survive_a_busy_machine() {
    let text = "for _ in 1 2 3 4; do timeout 120 sh -c 'until [ -e /tmp/over ]; do :; done' & done
        for _ in $(seq 1000); do sh -c 'echo a | cat | cat >f'; read a <f; [ $a = a ]; done
        : >/tmp/over; wait";
    check(&[], text, "", "f");
}

#[test]
fn root_still_writes_another_users_workspace_and_others_do_not() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    let text = "echo >file && chown 1234 file && stat -c %u file";
    if user.outside("id -u") == "0\n" {
        user.outside("chown 4321 . && chmod 700 .");
        user.sandboxed(text).prints("1234\n");
    } else {
        user.sandboxed(text).fails_with(&[]);
    }
}

#[test]
#[ignore = "builds its dependencies again"]
fn a_crate_of_tollrun_builds_offline_from_the_hosts_downloads() {
    let user = User::default();
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    user.outside(&format!("cd '{root}' && tar c --exclude node_modules Cargo.* crates tests xtask | tar xC \"$OLDPWD\""));
    // The real downloads, which the sandbox keeps the build from changing.
    let home = std::env::var("CARGO_HOME").expect("cargo sets it for tests");
    let mut build = user.confined(&["--json", "--timeout", "15m", "--", "cargo"]);
    build
        .args(["build", "-q", "--offline", "--locked", "-p", "tollrun-completion"])
        .env("CARGO_HOME", home);
    user.done(&Ran::of(&mut build)).prints("");
    assert!(user.0.path("workspace/target/debug/libtollrun_completion.rlib").exists());
}
