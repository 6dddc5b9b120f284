//! Real tools through the proxy, and what the runs of one runner share.

use std::io::{BufRead, BufReader, Read};
use std::net::{IpAddr, TcpListener};
use std::process::{Command, Stdio};

use tollrun::egress::Egress;
use tollrun::ledger::MemoryLedger;
use tollrun::sandbox::SandboxSpawner;
use tollrun::spool::MemoryStore;
use tollrun::{AllowAll, Completion, Policy, Request, Runner, RunnerBuilder, Secret};
use tollrun_tests::{Scratch, host_has};

use crate::{Host, assert_prints};

const SERVER: &str = "cd /tmp; echo served >page; exec python3 -u -m http.server 8000 -b 127.0.0.1";

impl Host {
    /// In the sandbox. Every name leads to the host's loopback.
    fn confined(policy: &str, adjust: impl FnOnce(RunnerBuilder) -> RunnerBuilder) -> Self {
        let scratch = Scratch::default();
        let resolver = |_: &str| Ok(vec![IpAddr::from([127, 0, 0, 1])]);
        let egress = Egress::new().with_upstream(None).with_resolver(resolver);
        let spawner = SandboxSpawner::new_with_egress(scratch.path("state"), egress);
        let builder = Runner::builder(AllowAll, spawner, MemoryStore::new(), MemoryLedger::new());
        let builder = builder.policy(Policy::from_toml(policy).unwrap());
        Self { runner: adjust(builder.workspace(scratch.path("workspace"))).build(), scratch }
    }
}

fn denials(completion: &Completion) -> Vec<String> {
    completion.details().denials.iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn tools_reach_a_listed_server_and_no_other() {
    if !host_has(&["full", "curl", "npm", "openssl", "pip3", "python3"]) {
        return;
    }
    let site = Scratch::default();
    let mut server = Command::new("python3");
    server
        .args(["-c", include_str!("registry.py")])
        .envs(site.env())
        .current_dir(site.path("workspace"));
    let mut server =
        server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let ports = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (plain, tls) = ports.split_once(' ').unwrap();

    let url = format!("https://files.test:{tls}");
    let pip = "PIP_CONFIG_FILE=/dev/null python3 -m pip -q --disable-pip-version-check --retries 0 --cert cert.pem";
    let npm = "npm --cafile cert.pem --fetch-retries 0 --no-audit";
    let uses = [
        (plain, format!("curl -f http://files.test:{plain}/file | grep hello")),
        (tls, format!("curl --cacert cert.pem {url}/file | grep hello")),
        (
            tls,
            format!("curl --socks5-hostname ${{all_proxy#http://}} --cacert cert.pem {url}/file"),
        ),
        (tls, format!("git -c http.sslCAInfo=cert.pem clone {url}/repo/.git && git -C repo log")),
        (tls, format!("{pip} install -i {url}/simple -t site tiny; ls site/tiny.py")),
        (tls, format!("{npm} --prefix . --registry {url} install tiny && ls node_modules/tiny")),
    ];
    for listed in ["files.test", "other.test"] {
        let policy = format!(
            "network.allowed_domains = ['{listed}', '127.0.0.1:{plain}', '127.0.0.1:{tls}']"
        );
        let host = Host::confined(&policy, |builder| builder);
        host.scratch.write("workspace/cert.pem", std::fs::read(site.path("cert.pem")).unwrap());
        for (port, text) in &uses {
            // The real host's certificates and indexes would override the test's.
            let unset =
                "unset GIT_SSL_CAINFO CURL_CA_BUNDLE REQUESTS_CA_BUNDLE ${!PIP_@} ${!NPM_@}";
            let done = host.shell(&format!("{unset}; {text}")).await;
            let denial = format!("connect files.test:{port} (outside network.allowed_domains)");
            let expected = Vec::from_iter((listed != "files.test").then_some(denial));
            assert_eq!(
                (done.failed(), denials(&done)),
                (!expected.is_empty(), expected),
                "{done:#?}"
            );
        }
    }
    assert!(server.wait().unwrap().success());
}

#[tokio::test]
async fn a_server_of_one_run_is_reached_by_the_next_and_cannot_be_signalled() {
    if !host_has(&["full", "curl", "python3"]) {
        return;
    }
    for policy in
        ["", "network.allowed_domains = ['a.test']", "network.allowed_domains = ['localhost']"]
    {
        let host = Host::confined(policy, |builder| builder);
        let (mut server, _) = host.start_until_output(SERVER).await;
        let done = host.shell("kill -9 -1 2>&-; cat /tmp/page; curl -s localhost:8000/page").await;
        assert_prints(&done, "served\nserved\n");
        assert_eq!(denials(&done), [""; 0]);
        server.cancel();
        assert_eq!(server.wait().await.outcome().name(), "cancelled");
        assert_prints(&host.shell("cat /tmp/page").await, "served\n");
    }
}

#[tokio::test]
async fn a_run_with_secrets_or_its_own_policy_shares_nothing() {
    if !host_has(&["full", "python3"]) {
        return;
    }
    let look =
        Request::shell("ls /tmp/page 2>&-; (: >/dev/tcp/127.0.0.1/8000) 2>/dev/null; echo $?");
    let own_policy =
        |builder: RunnerBuilder| builder.policy_fn(|_| async { Ok(Policy::default()) });
    for (host, request) in [
        (Host::confined("", |it| it), look.clone().with_secret(Secret::new("KEY", "long enough"))),
        (Host::confined("", own_policy), look.clone()),
        (Host::confined("", |it| it.sharing(false)), look),
    ] {
        let _server = host.start_until_output(SERVER).await;
        assert_prints(&host.run(request).await, "1\n");
    }
}

#[tokio::test]
async fn a_denial_goes_to_the_run_that_earned_it() {
    if !host_has(&["full", "curl"]) {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let host = Host::confined("network.presets = ['npm']", |builder| builder);
    let texts = ["a", "b"].map(|name| format!("curl {name}.test:{port}; sleep 0.2"));
    let done = tokio::join!(host.shell(&texts[0]), host.shell(&texts[1]));
    let targets = [done.0, done.1].map(|it| denials(&it).concat());
    assert_eq!(
        targets,
        ["a", "b"].map(|it| format!("connect {it}.test:{port} (outside network.allowed_domains)"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn no_connection_outlives_its_run_and_runs_share_a_host_port() {
    if !host_has(&["full"]) {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let host = Host::confined(&format!("network.host_ports = [{port}]"), |builder| builder);
    let text = format!("exec 3<>/dev/tcp/127.0.0.1/{port}; echo connected; sleep 60");
    for _ in 0..2 {
        let runs = [host.start_until_output(&text).await, host.start_until_output(&text).await];
        let connections = [server.accept().unwrap().0, server.accept().unwrap().0];
        for (mut run, said) in runs {
            assert_eq!(said, "connected\n");
            run.cancel();
            run.wait().await;
        }
        for mut connection in connections {
            assert_eq!(connection.read(&mut [0]).unwrap_or(0), 0);
            tollrun_tests::eventually(|| std::io::Write::write(&mut connection, b"x").is_err());
        }
    }
}
