//! Real debuggers, REPLs, editors and prompts.

use tollrun_tests::host_has;

use super::Talk;
use crate::User;

#[test]
fn pdb() {
    if !host_has(&["python3"]) {
        return;
    }
    let user = User::default();
    user.0.write("workspace/bug.py", "def half(n):\n    return n // 3\nprint(half(8))\n");
    let pdb = Talk::with(user, "python3 -m pdb bug.py");
    pdb.say("break half")
        .say("continue")
        .shows("-> return n // 3")
        .say("p n * 100")
        .shows("\n800\n");
    pdb.send(&["quit\n"]).succeeds();
}

#[test]
fn gdb() {
    if !host_has(&["gdb", "cc"]) {
        return;
    }
    let user = User::default();
    user.0.write("workspace/a.c", "int f(int n) {\n return n; }\nint main() { return f(42); }");
    let gdb = Talk::with(user, "cc -g a.c && gdb -q a.out");
    gdb.say("break f").send(&["run\n"]).until(&["--for", "Breakpoint 1, f"]).ready();
    gdb.say("print n + 1")
        .shows("$1 = 43")
        .say("quit")
        .shows("Quit anyway?")
        .send(&["y\n"])
        .succeeds();
}

#[test]
fn the_python_repl() {
    if !host_has(&["python3"]) {
        return;
    }
    let python = Talk::with(User::default(), "python3 -q");
    python.say("6 * 7").send(&["--key", "up", "--key", "enter"]).ready();
    assert_eq!(python.screen(), ">>> 6 * 7\n42\n>>> 6 * 7\n42\n>>>\n");
    python
        .send(&["while not print('busy') and sum(range(10**7)): pass\n\n"])
        .until(&["--for", "^busy"]);
    python.send(&["--key", "ctrl-c"]).ready().shows("KeyboardInterrupt");
    python.say(&format!("len('{}')", "x".repeat(10_000))).shows("\n10000\n");
    python.send(&["--eof"]).succeeds();
}

#[test]
fn the_node_repl() {
    if !host_has(&["node"]) {
        return;
    }
    let node = Talk::with(User::default(), "node");
    node.say("6 * 7").shows("\n42\n>");
    node.send(&["setTimeout(() => console.log('la' + 'te'), 50)\n"]).until(&["--for", "late"]);
    node.send(&[".exit\n"]).succeeds();
}

#[test]
fn sqlite3() {
    if !host_has(&["sqlite3"]) {
        return;
    }
    let sqlite = Talk::with(User::default(), "sqlite3 data.db");
    sqlite.say("create table t(n); insert into t values (20), (22);").say("select sum(n)");
    sqlite.shows("...>").say("from t;").shows("42").send(&["--eof"]).succeeds();
}

#[test]
fn git_add_in_parts() {
    if !host_has(&["git"]) {
        return;
    }
    let user = User::with_repository();
    user.outside("seq 30 >tracked; git commit -qam lines; sed -i '1s/.*/top/; $s/.*/end/' tracked");
    let git = Talk::with(user, "git add -p");
    git.shows("(1/2) Stage this hunk").say("y").shows("(2/2)").send(&["n\n"]).succeeds();
    assert_eq!(git.user.outside("git diff --cached | grep '^+[a-z]'"), "+top\n");
}

#[test]
fn git_rebase_in_vim() {
    if !host_has(&["git", "vim"]) {
        return;
    }
    let user = User::with_repository();
    user.outside("for n in second third; do echo >$n; git add $n; git commit -qm $n; done");
    let vim = Talk::with(user, "EDITOR=vim git rebase -i HEAD~2");
    assert!(vim.screen().starts_with("pick "), "{}", vim.screen());
    vim.send(&["--key", "down"]).send(&["cwfixup", "--key", "escape"]).ready().shows("\nfixup ");
    assert!(!vim.screen().contains("INSERT"), "{}", vim.screen());
    vim.send(&[":wq", "--key", "enter"]).succeeds();
    assert_eq!(
        vim.user.outside("git log --format=%s; ls"),
        "second\nfirst\nsecond\nthird\ntracked\n"
    );
}

#[test]
fn less() {
    if !host_has(&["less"]) {
        return;
    }
    let user = User::default();
    user.outside("seq 1000 >numbers");
    // With a pipe as its input, it reads keys from `/dev/tty`.
    let less = Talk::start(user, &["--tty", "--size", "20x4"], "less <numbers");
    assert_eq!(less.ready().screen(), "1\n2\n3\n:\n");
    assert_eq!(less.say("/500").screen(), "500\n501\n502\n:\n");
    less.send(&["G"]).ready().shows("1000\n(END)").send(&["q"]).succeeds();
}

#[test]
fn npm_init() {
    if !host_has(&["npm"]) {
        return;
    }
    let npm = Talk::with(User::default(), "npm init");
    // Node's event loop also watches the input while npm works, so this goes by the prompts.
    let prompts =
        "name:,version:,description:,entry point:,command:,repository:,keywords:,author:,license:";
    for prompt in prompts.split(',') {
        npm.until(&["--for", prompt]).send(&[if prompt == "name:" { "demo\n" } else { "\n" }]);
    }
    while npm.until(&["--for", r"type:|OK\?"]).screen().contains("type:")
        && !npm.screen().contains("OK?")
    {
        npm.send(&["\n"]);
    }
    npm.send(&["yes\n"]).succeeds();
    assert!(npm.user.file("package.json").contains(r#""name": "demo""#));
}

#[test]
fn a_password_that_is_not_echoed_is_stored_nowhere() {
    if !host_has(&["python3"]) {
        return;
    }
    let ask = "python3 -c 'import getpass; print(len(getpass.getpass()))'";
    let prompt = Talk::with(User::default(), ask);
    prompt.shows("Password:").user.outside("echo hunter-two | $TOLLRUN send it --stdin");
    prompt.end().prints("Password: \n10\n");
    prompt.user.outside("! grep -r hunter-two ../state ../home");
}
