//! Tools that meet the host: its home directory, its servers and its system files.

use std::process::Command;

use tollrun_tests::{eventually, host_has};

use super::tiers_with;
use crate::User;

#[test]
fn tools_have_a_place_for_their_data_in_a_home_that_is_empty() {
    if host_has(&["full"]) {
        let user = User::default();
        let text = "mkdir -p $UV_TOOL_DIR $PNPM_HOME $YARN_GLOBAL_FOLDER $BUN_INSTALL_CACHE_DIR $BUNDLE_USER_HOME; echo ${MAVEN_OPTS%=*}";
        user.sandboxed(&format!("set -u; {text}")).prints("-Dmaven.repo.local\n");
        assert_eq!(user.outside("ls -A ~"), "");
    }
}

#[test]
fn pnpms_search_for_a_place_to_link_from_is_no_denial() {
    if host_has(&["full", "node"]) {
        let text = r#"node -e 'try { fs.writeFileSync("../_tmp_1_a", "") } catch { console.log("refused") }'"#;
        User::default().sandboxed(text).prints("refused\n");
    }
}

#[test]
fn a_version_manager_and_conda_write_where_they_are_installed_and_the_host_sees_none_of_it() {
    if host_has(&["full"]) {
        let user = User::default();
        user.outside("mkdir -p ~/.cache ~/work ~/.pyenv/{shims,versions} ../conda/{bin,conda-meta}; touch ../conda/bin/conda");
        let run = "cd ~/work; PATH=~/.pyenv/shims:$OLDPWD/../conda/bin:$PATH $TOLLRUN run -c";
        let places = format!(
            "~/.pyenv/shims/a ~/.pyenv/versions/a ~/.conda/a {}",
            user.0.path("conda/a").display()
        );
        let ran = user.script(&format!("({run} 'touch {places}') && ({run} 'cat {places}'); find .. -name state -prune -o -name a -print"));
        assert_eq!(ran.parts(), (0, "", ""));
    }
}

#[test]
fn the_hosts_changes_in_the_home_are_seen_during_a_run() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.outside("cd; mkdir .config; echo old | tee top .config/below");
    let files = "top new .config/below .config/new";
    let text = format!(
        "w=$PWD; cd; cat {files} later/file &>/dev/null; : >.cache/a; : >$w/ready
         until [ -e $w/go ]; do sleep 0.01; done; cat {files}
         until [ -e later/file ]; do : >$w/looked; sleep 0.01; done; cat later/file"
    );
    let run = user.confined(&["--json", "--timeout", "30", "-c", &text]).spawn().unwrap();
    eventually(|| user.0.path("workspace/ready").exists());
    user.outside(&format!(
        "for f in {files}; do echo $f >next; mv next ~/$f; done; mkdir ~/later; : >go"
    ));
    eventually(|| user.0.path("workspace/looked").exists());
    user.outside("echo later >next; mv next ~/later/file");
    user.done(&run.wait_with_output().unwrap().into())
        .prints("top\nnew\n.config/below\n.config/new\nlater\n");
}

#[test]
fn ssh_reads_a_file_of_roots_that_its_configuration_includes() {
    if host_has(&["full", "ssh"]) {
        let user = User::default();
        user.0.write("workspace/ssh.conf", "Port 2222\nInclude /etc/ssh/ssh_config\n");
        user.sandboxed("ssh -F ssh.conf -G -T host.invalid | grep ^port").prints("port 2222\n");
    }
}

#[test]
fn the_loopback_is_found_by_programs_that_ask_only_for_configured_families() {
    if !host_has(&["full", "python3", "getent"]) {
        return;
    }
    let user = User::default();
    let program = "from socket import *
for host, family in ('localhost', AF_INET), ('127.0.0.1', AF_INET), ('localhost', AF_UNSPEC):
    print(('127.0.0.1', 80) in [it[4] for it in getaddrinfo(host, 80, family, flags=AI_ADDRCONFIG)])";
    user.0.write("workspace/main.py", program);
    for session in [&[][..], &["--session", "dev"]] {
        user.sandboxed_with(session, "python3 main.py; getent hosts localhost >/dev/null")
            .prints("True\nTrue\nTrue\n");
    }
}

/// A process of the test's own, which is killed when this is dropped.
struct Server(std::process::Child);

impl Drop for Server {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

#[test]
fn the_pid_file_of_a_live_process_of_the_hosts_stays() {
    for tier in tiers_with(&[]) {
        let user = User::default();
        let server = Server(Command::new("sleep").arg("600").spawn().unwrap());
        user.0.write("workspace/a.pid", format!("{}\n", server.0.id()));
        for text in ["rm a.pid", "echo 1 >a.pid", "echo >b; mv b a.pid", "mv a.pid b"] {
            user.in_tier(tier, text)
                .fails_with(&["write workspace/a.pid unprotect"])
                .notes("because sleep (pid");
        }
        drop(server);
        user.in_tier(tier, "rm a.pid").prints("");
        user.in_tier(tier, "echo $$ >own.pid; echo $$ >own.pid; rm own.pid").prints("");
    }
}

#[test]
fn a_second_postgresql_does_not_start_on_the_hosts_data() {
    if !host_has(&["full", "pg_lsclusters", "setpriv"]) {
        return;
    }
    let user = User::default();
    // PostgreSQL does not run as root.
    let become_a_user = "PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
        [ $(id -u) != 0 ] || as='setpriv --reuid 65534 --regid 65534 --clear-groups'";
    let start = format!(
        "{become_a_user}\n$as pg_ctl -s -D data -l log -o '-k \"\" -h 127.0.0.1 -p PORT' start"
    );
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let start = start.replace("PORT", &port.to_string());
    user.outside(&format!(
        "chmod 777 .. .; {become_a_user}\n$as initdb -N -A reject -D data >/dev/null && {start}"
    ));
    let before = user.file("data/postmaster.pid");
    let (done, after) = (user.sandboxed(&start), user.file("data/postmaster.pid"));
    user.outside(&format!("{become_a_user}\n$as pg_ctl -s -D data -m immediate stop"));
    done.fails_with(&["write workspace/data/postmaster.pid unprotect"])
        .notes("because postgres (pid");
    assert_eq!(after, before);
}
