//! The tier that has no namespaces, as it is in a container. The sandbox's own crate tests its broker call by
//! call.

use std::net::TcpListener;

use tollrun_tests::host_has;

use super::Done;
use super::network::serve;
use crate::User;

impl User {
    fn landlocked(&self, text: &str) -> Done {
        self.in_tier("landlock", text)
    }
}

#[test]
fn protected_paths_hold_whether_or_not_denials_are_reported() {
    if !host_has(&["landlock"]) {
        return;
    }
    let user = User::with_repository();
    let before = user.file(".git/config");
    for reports in [true, false] {
        user.policy(&format!(
            "sandbox.report_denials = {reports}\nfilesystem.deny_write = ['tracked']"
        ));
        for (text, denial) in [
            ("ln .git/config c && echo x >>c", "write workspace/.git/config unprotect"),
            ("echo x >.git/hooks/pre-push", "write workspace/.git/hooks/pre-push unprotect"),
            ("echo x >tracked", "write workspace/tracked deny_write"),
        ] {
            user.landlocked(text).fails_with(&[denial][..reports.into()]);
        }
        let done = user.landlocked("mkdir -p new/tree && echo >new/tree/file && rm -r new");
        assert_eq!(
            done.prints("").list("unenforced"),
            ["listings", "shared-memory", "process-list", "loopback"]
        );
    }
    assert_eq!((user.file(".git/config"), user.file("tracked")), (before, "a\n".to_owned()));
    user.policy("filesystem.deny_read = ['tracked']");
    user.landlocked("true").is_denied("deny_read");
}

#[test]
fn terminals_here_documents_and_caches_work() {
    if host_has(&["landlock", "python3", "zsh"]) {
        let user = User::default();
        user.landlocked("python3 -c 'import pty; pty.spawn([\"echo\", \"a\"])'").prints("a\n");
        user.landlocked("zsh -fc 'cat <<E\nb\nE'").prints("b\n");
        user.landlocked("echo c >$XDG_CACHE_HOME/x; cat $XDG_CACHE_HOME/x").prints("c\n");
    }
}

/// It installs a package from an index, serves a page, calls that from other runs, tests, and commits.
#[test]
fn a_web_project_works_in_a_session() {
    if !host_has(&["landlock", "node", "npm", "curl"]) {
        return;
    }
    let user = User::with_repository();
    user.0.write("greeting/package.json", r#"{"name": "greeting", "version": "1.0.0"}"#);
    user.0.write("greeting/index.js", "module.exports = 'hello'");
    let archive = user.outside("tar -czf ../greeting.tgz -C .. greeting; echo ../greeting.tgz");
    let port = serve(std::fs::read(user.0.path("workspace").join(archive.trim())).unwrap(), 4);
    user.policy(&format!(
        "network.allowed_domains = ['127.0.0.1:{port}']\nsandbox.tier = 'landlock'"
    ));
    user.0.write(
        "workspace/server.js",
        "const server = require('http').createServer((_, reply) => reply.end(require('greeting')))
         server.listen(0, () => require('fs').writeFileSync('port', `${server.address().port}`))",
    );
    user.0.write(
        "workspace/app.test.js",
        "require('node:test')('greets', async () => require('assert').equal(
             await (await fetch(`http://127.0.0.1:${process.env.PORT}`)).text(), 'hello'))",
    );
    let run = |text: &str| user.sandboxed_with(&["--session", "web"], text);
    run(&format!(
        "npm init -y >/dev/null; npm install --silent --no-audit http://127.0.0.1:{port}/a.tgz"
    ))
    .prints("");
    run("node server.js & until test -s port; do sleep 0.05; done; export PORT=$(cat port)")
        .prints("");
    run("curl -sS --noproxy '*' localhost:$PORT").prints("hello");
    run("node --test >/dev/null && git add *.js* && git commit -qm web && git log -1 --format=%s")
        .prints("web\n");

    let port = user.file("port");
    user.policy("");
    user.landlocked(&format!("echo >/dev/tcp/127.0.0.1/{port}"))
        .fails_with(&[&format!("connect 127.0.0.1:{port} host_ports")]);
}

#[test]
fn a_port_that_the_host_has_is_named_as_the_cause() {
    if host_has(&["landlock", "python3"]) {
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = taken.local_addr().unwrap().port();
        let text = format!("python3 -c 'import socket; socket.create_server((\"\", {port}))'");
        User::default()
            .landlocked(&text)
            .fails_with(&[])
            .notes(&format!("port {port} is taken outside"));
    }
}

#[test]
fn without_a_broker_it_says_what_is_lost_and_why() {
    if !host_has(&["full", "landlock"]) {
        return;
    }
    let user = User::default();
    user.outside("mkdir inner; cp $TOLLRUN .; echo 'network.host_ports = [1]' >ports.toml");
    let inner = "./tollrun run --state-dir /tmp/state --workspace inner --json";
    user.sandboxed(&format!("{inner} -- true | grep -o protected-paths"))
        .prints("protected-paths\n");
    let done = user.sandboxed(&format!("{inner} --policy ports.toml -- true"));
    assert!(done.text("tail").contains("already watches system calls"), "{done:?}");
}

#[test]
fn a_sandbox_inside_it_is_not_left_to_believe_in_its_own_rules() {
    if host_has(&["landlock"]) {
        let user = User::default();
        user.outside("mkdir inner; cp $TOLLRUN .");
        let done = user
            .landlocked("./tollrun run --state-dir $TMPDIR/state --workspace inner -- touch ../b");
        assert!(done.text("tail").contains("no sandbox is available"), "{done:?}");
    }
}
