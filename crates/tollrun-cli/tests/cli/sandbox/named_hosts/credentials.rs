//! Credentials that the command never holds.

use serde_json::json;

use super::{Lab, TOKEN, WITHOUT_THE_VARIABLES, tiers_with};
use crate::{Ran, TOLLRUN};

const POLICY: &str = "network.allowed_domains = ['other.test', '127.0.0.2/31']
credentials.TOKEN.hosts = ['api.test', 'bad.test']";
const CURL: &str = r#"get() { curl -sS -H "Authorization: Bearer $TOKEN" "$@"; }"#;

impl Lab {
    /// In the text, `get` is curl with the token. The output has `PLACEHOLDER` in place of that.
    fn run_curl(&self, tier: &str, text: &str) -> super::Done {
        self.run(tier, &format!("{CURL}; set -o pipefail; ({text}) | sed s/$TOKEN/PLACEHOLDER/g"))
    }

    /// The requests since the last call, with `PLACEHOLDER` in place of that.
    fn seen(&self) -> Vec<String> {
        let hide = |line: String| match line.split_once("tollrun_") {
            Some((start, _)) => format!("{start}PLACEHOLDER"),
            None => line,
        };
        self.requests().into_iter().map(hide).collect()
    }
}

#[test]
fn it_goes_to_its_host_by_every_way_and_comes_back_in_no_form() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        for way in [
            "--http1.0",
            "--http1.1",
            "--http2",
            "--noproxy '*'",
            "--socks5-hostname ${http_proxy#*//}",
        ] {
            for scheme in ["https", "http"] {
                let done = lab.run_curl(
                    tier,
                    &format!("get {way} {scheme}://api.test/{{echo,trickle,gzip}}"),
                );
                done.prints(&"Bearer PLACEHOLDER\n".repeat(3));
                assert_eq!(done.0["credentialsUsed"], json!(["TOKEN"]));
                assert_eq!(
                    lab.seen(),
                    ["echo", "trickle", "gzip"].map(|it| format!("api.test /{it} Bearer REAL"))
                );
            }
        }
        lab.run_curl(tier, "get https://api.test/version; get --http1.1 https://api.test/version")
            .prints("2.0\n1.1\n");
        lab.run_curl(tier, "get -I https://api.test/echo | grep -o 'x-echo.*[a-z2-7]'")
            .prints("x-echo: Bearer PLACEHOLDER\n");
        lab.seen();
        let basic = "for login in me:$TOKEN you:$TOKEN $TOKEN:; do
            curl -sS -u $login https://api.test/echo | cut -c7- | base64 -d; echo; done";
        lab.run_curl(tier, basic).prints("me:PLACEHOLDER\nyou:PLACEHOLDER\nPLACEHOLDER:\n");
        assert_eq!(
            lab.seen(),
            ["me:REAL", "you:REAL", "REAL:"].map(|it| format!("api.test /echo {it}"))
        );
        lab.run_curl(tier, "get -f https://api.test/brotli")
            .fails_with(&[])
            .notes("cannot be searched");
        // The proxy does not know this form, and the stored output is still without it.
        lab.run_curl(tier, "get https://api.test/hex").prints("[secret:TOKEN]");
    }
}

#[test]
fn it_goes_nowhere_unless_the_target_the_tls_name_and_the_host_agree() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        for (flags, seen) in [
            ("https://other.test", "other.test"),
            ("https://127.0.0.2 -k -H 'Host: api.test'", "api.test"),
            ("https://api.test -H 'Host: other.test'", "other.test"),
            ("https://api.test -H 'Host: other.test' --http1.1", "other.test"),
            ("https://api.test -H 'Host: api.test:444' --http1.1", "api.test:444"),
            ("https://api.test -H 'Host: bad.test'", "bad.test"),
            ("https://api.test --connect-to ::other.test:", "api.test"),
            ("https://other.test --connect-to ::api.test: -H 'Host: api.test'", "api.test"),
            ("http://api.test -p -H 'Host: other.test'", "other.test"),
        ] {
            let done = lab.run_curl(tier, &format!("get {flags}"));
            assert_eq!(done.prints("hello\n").0.get("credentialsUsed"), None);
            assert_eq!(lab.seen(), [format!("{seen} / Bearer PLACEHOLDER")], "{flags}");
        }
        lab.run_curl(tier, "get --location-trusted https://api.test/redirect/other.test/")
            .prints("hello\n");
        assert_eq!(
            lab.seen(),
            ["api.test /redirect/other.test/ Bearer REAL", "other.test / Bearer PLACEHOLDER"]
        );
        // Each request on a connection that is kept alive is judged by itself.
        let both = "get --http1.1 https://api.test/a --next --http1.1 -H \"Authorization: $TOKEN\" \
            -H 'Host: other.test' -w '%{num_connects}' https://api.test/b";
        lab.run_curl(tier, both).prints("hello\nhello\n0").notes("named another host");
        assert_eq!(lab.seen(), ["api.test /a Bearer REAL", "other.test /b PLACEHOLDER"]);
    }
}

#[test]
fn other_hosts_and_other_protocols_are_left_alone() {
    for tier in tiers_with(&[]) {
        let issuer = |host| format!("curl -sv https://{host} 2>&1 | grep -o 'issuer: CN=[a-z]*'");
        let text = format!(
            "{}; {}; head -1 </dev/tcp/api.test/22",
            issuer("other.test"),
            issuer("api.test")
        );
        Lab::with_policy(POLICY)
            .run(tier, &text)
            .prints("issuer: CN=authority\nissuer: CN=tollrun\nI speak first\n");
    }
}

#[test]
fn a_bad_certificate_is_named_and_gets_nothing() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        let bad = lab.user.0.path("servers/bad.pem");
        // Neither the client nor the request can talk the proxy out of its check.
        let args = ["--sandbox", tier, "--env", &format!("SSL_CERT_FILE={}", bad.display())];
        let done =
            lab.run_with(&args, &format!("{CURL}; get -k --fail-with-body https://bad.test"));
        done.fails_with(&[]).notes("bad.test:443 has a bad certificate (UnknownIssuer)");
        assert!(done.text("tail").contains("bad certificate") && lab.seen().is_empty(), "{done:?}");

        let mut run = lab.command(&TOLLRUN);
        run.env("SSL_CERT_FILE", bad).args([
            "run",
            "--sandbox",
            tier,
            "-c",
            &format!("{CURL}; get https://bad.test"),
        ]);
        assert_eq!(Ran::of(&mut run).parts(), (0, "hello\n", ""));
        assert_eq!(lab.seen(), ["bad.test / Bearer REAL"]);
    }
}

#[test]
fn http2_streams_do_not_hold_each_other_up_and_a_leaving_server_loses_no_request() {
    let program =
        "const session = require('http2').connect('https://api.test', { maxSessionMemory: 1000 })
        const get = (path) => new Promise((done) => {
            const stream = session.request({ ':path': path })
            stream.on('response', () => done(stream)).on('error', () => done(stream.rstCode))
        })
        for (let count = 0; count < 8; count++) await get('/large')
        console.log((await (await get('/large')).toArray()).reduce((sum, it) => sum + it.length, 0))
        await get('/leave')
        // A server's GOAWAY closes the session, and 7 is REFUSED_STREAM.
        let answer
        while (!session.closed && typeof (answer = await get('/')) != 'number') answer.resume()
        console.log(session.closed && typeof answer != 'number' || answer == 7)
        process.exit()";
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        lab.user.0.write("workspace/streams.js", format!("(async () => {{ {program} }})()"));
        lab.run_directly(tier, "node streams.js").prints("20971520\ntrue\n");
    }
}

#[test]
fn an_early_answer_arrives_and_a_stream_can_be_left() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        // curl ends its upload short when it has the answer, and at times complains of what follows from that.
        let uploads = "head -c 20M /dev/zero >large; for way in --http{1.1,2,2,2,2}; do
            get $way -H Expect: -T large -w '%{http_code} ' https://api.test/early 2>/dev/null || :; done";
        lab.run_curl(tier, uploads).prints(&"413 ".repeat(5));
        let done =
            lab.run(tier, "head -1 <(curl -sN --http1.1 https://api.test/endless); kill $!; wait");
        assert_eq!(done.prints("open\n").list("diagnostics"), [""; 0]);
    }
}

#[test]
fn a_websocket_works_and_its_messages_are_redacted() {
    let program = "const headers = { connection: 'Upgrade', upgrade: 'websocket', 'sec-websocket-key': 'a',
            authorization: `Bearer ${process.env.TOKEN}` }
        require('https').get('https://api.test/ws', { headers }).on('upgrade', async (_, socket) => {
            socket.write(Buffer.of(0x81, 0x80, 0, 0, 0, 0))
            let [frames, text] = [Buffer.concat(await socket.toArray()), '']
            for (; frames.length; frames = frames.subarray(2 + frames[1])) text += frames.subarray(2, 2 + frames[1])
            console.log(text == headers.authorization)
        })";
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        lab.user.0.write("workspace/socket.js", program);
        lab.run_directly(tier, "node socket.js").prints("true\n");
        assert_eq!(lab.seen(), ["api.test /ws Bearer REAL"]);
    }
}

#[test]
fn the_hosts_loopback_gets_it_and_the_commands_own_server_never_does() {
    let own_server = r#"python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 9000)); open("up", "w")
while True: c = s.accept()[0]; open("got", "ab").write(c.recv(9999)); c.sendall(b"HTTP/1.0 200 OK\r\n\r\n"); c.close()' &
        until [ -e up ]; do sleep 0.02; done; get localhost:9000 mine.test:9000; get --noproxy '' localhost:9000
        kill $!; grep -c $TOKEN got; rm up got"#;
    for tier in tiers_with(&[]) {
        for hosts in ["'localhost', 'mine.test'", "'127.0.0.1:8080', 'localhost:9000', 'mine.test'"]
        {
            let lab = Lab::with_policy(&format!("credentials.TOKEN.hosts = [{hosts}]"));
            let text = "get localhost:8080/echo; get --noproxy '*' 127.0.0.1:8080/echo";
            lab.run_curl(tier, text).prints(&"Bearer PLACEHOLDER\n".repeat(2));
            assert_eq!(
                lab.seen(),
                ["localhost:8080 /echo Bearer REAL", "127.0.0.1:8080 /echo Bearer REAL"]
            );
            if tier == "full" && hosts.contains("9000") {
                // That port is then forwarded to the host, so the command cannot listen on it.
                continue;
            }
            // Only in the landlock tier is the command's server on the loopback to which that name leads.
            let done = lab.run_curl(
                tier,
                &own_server
                    .replace("mine.test:9000", if tier == "full" { "" } else { "mine.test:9000" }),
            );
            assert_eq!(
                done.prints(if tier == "full" { "2\n" } else { "3\n" }).0.get("credentialsUsed"),
                None
            );
        }
    }
}

#[test]
fn localhost_gets_it_over_tls_with_a_certificate_for_that_name() {
    for tier in tiers_with(&[]) {
        for host in ["localhost", "localhost:443"] {
            let lab = Lab::with_policy(&format!("credentials.TOKEN.hosts = ['{host}']"));
            let text = "get https://localhost/echo; get --noproxy '' https://localhost/echo";
            lab.run_curl(tier, text).prints(&"Bearer PLACEHOLDER\n".repeat(2));
            assert_eq!(lab.seen(), ["localhost /echo Bearer REAL"; 2]);
        }
    }
}

#[test]
fn the_value_is_in_no_variable_process_file_or_record() {
    let search =
        "cat /proc/*/{environ,cmdline} /dev/shm/tollrun*/* ~/token >all 2>/dev/null; env >>all
        get https://api.test/echo >>all; test $ALIAS = $TOKEN";
    for tier in tiers_with(&[]) {
        let from_a_file = "credentials.FILED = { hosts = ['other.test'], file = '~/token' }";
        let lab =
            Lab::with_policy(&format!("env.inherit = ['TOKEN', 'ALIAS']\n{POLICY}\n{from_a_file}"));
        lab.user.0.write("home/token", "\u{feff}from-a-file-0123\r\n");
        for session in [&[][..], &["--session", "dev"]] {
            let text = format!("{CURL}; {search} && TOKEN=$FILED get https://other.test");
            let mut run = lab.command(&TOLLRUN);
            run.env("ALIAS", TOKEN)
                .args(["run", "--json", "--sandbox", tier])
                .args(session)
                .args(["-c", &text]);
            let done = lab.user.done(&Ran::of(&mut run));
            assert_eq!(
                (done.text("tail"), &done.0["credentialsUsed"]),
                ("hello\n", &json!(["FILED", "TOKEN"]))
            );
            assert_eq!(
                lab.seen(),
                ["api.test /echo Bearer REAL", "other.test / Bearer from-a-file-0123"]
            );
            let found = lab.user.script(&format!(
                "grep -rlaF -e {TOKEN} -e from-a-file -e 'PRIVATE KEY' . ../state"
            ));
            assert_eq!(found.stdout, "");
        }
    }
}

#[test]
fn a_credential_that_cannot_be_had_denies_the_run() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy("");
        lab.user.outside("echo 0123456789 >../other; ln -s ../other link; printf 'the first\\nthe second' >../two; echo a >../short");
        for (rules, complaint) in [
            ("credentials.MISSING.hosts = ['a.test']", "the credential MISSING is not set"),
            ("credentials.A = { hosts = ['a.test'], file = '~/none' }", "No such file"),
            ("credentials.A = { hosts = ['a.test'], file = 'link' }", "a link in the workspace"),
            ("credentials.A = { hosts = ['a.test'], file = '../two' }", "not one line"),
            ("credentials.A = { hosts = ['a.test'], file = '../short' }", "fewer than 8"),
            (
                "credentials.TOKEN.hosts = ['a.test']\nnetwork.unrestricted = true",
                "remove one of the two",
            ),
        ] {
            lab.user.policy(rules);
            lab.run(tier, "true").is_denied(complaint);
        }
        lab.user.policy("credentials.TOKEN.hosts = ['a.test']");
        lab.run("none", "true").is_denied("credentials");
    }
}

#[test]
fn git_pushes_with_a_placeholder_that_an_earlier_run_has_stored() {
    for tier in tiers_with(&["git"]) {
        let lab = Lab::with_policy(POLICY);
        lab.user.outside("git init -q --bare ../servers/project.git");
        lab.run(tier, "git remote add origin https://me:$TOKEN@api.test/project.git").prints("");
        lab.run(tier, "git push -q origin HEAD:main").prints("");
        assert_eq!(
            lab.user.outside("git -C ../servers/project.git log --format=%s main"),
            "first\n"
        );
        assert!(!lab.user.file(".git/config").contains(TOKEN));
    }
}

#[test]
fn npm_installs_from_a_private_index_and_python_and_node_trust_the_authority() {
    for tier in tiers_with(&["npm"]) {
        let lab = Lab::with_policy(POLICY);
        let version = json!({"name": "greeting", "version": "1.0.0", "dist": {"tarball": "https://api.test/npm/a.tgz"}});
        lab.user.0.write("package/package.json", version.to_string());
        lab.user.0.write("package/index.js", "module.exports = 'hello'");
        let index = json!({"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
        lab.user.0.write("servers/npm/greeting", index.to_string());
        lab.user.outside("tar -czf ../servers/npm/a.tgz -C .. package");
        lab.user.0.write(
            "home/.npmrc",
            "registry=https://api.test/npm/\n//api.test/npm/:_authToken=${TOKEN}\n",
        );
        lab.run(
            tier,
            "npm install --silent --no-audit greeting && node -p 'require(\"greeting\")'",
        )
        .prints("hello\n");
        assert_eq!(
            lab.seen(),
            ["greeting", "a.tgz"].map(|it| format!("api.test /npm/{it} Bearer REAL"))
        );

        for host in ["api.test", "other.test"] {
            let python = format!(
                "import ssl, urllib.request as r; c = ssl.create_default_context()
c.verify_flags |= ssl.VERIFY_X509_STRICT; print(r.urlopen('https://{host}', context=c).status)"
            );
            let node = format!("fetch('https://{host}').then((it) => console.log(it.status))");
            lab.run_directly(tier, &format!("python3 -c \"{python}\"; node -e \"{node}\""))
                .prints("200\n200\n");
        }
    }
}

#[test]
fn an_authority_that_the_users_settings_name_is_still_trusted() {
    for tier in tiers_with(&["git"]) {
        let lab = Lab::with_policy(
            "network.allowed_domains = ['bad.test', '127.0.0.3']\ncredentials.TOKEN.hosts = ['api.test']",
        );
        lab.user.outside("cp ../servers/bad.pem ~; git config --global http.sslCAInfo '~/bad.pem'");
        lab.run(tier, "git ls-remote https://bad.test/a 2>/dev/null; :").prints("");
        assert_eq!(lab.seen()[0], "bad.test /a/info/refs?service=git-upload-pack -");
    }
}

#[test]
#[ignore = "compiles programs"]
fn go_java_and_cargo_trust_the_authority_beside_the_users_own() {
    let go = r#"package main
        import ("net/http"; "os")
        func main() { for _, url := range os.Args[1:] {
            request, _ := http.NewRequest("GET", url, nil)
            request.Header.Set("Authorization", os.Getenv("TOKEN"))
            if _, failure := http.DefaultClient.Do(request); failure != nil { println(failure.Error()) }
        } }"#;
    let java = r#"import java.net.http.*;
        class Get { public static void main(String[] urls) throws Exception { for (var url : urls) {
            var request = HttpRequest.newBuilder(java.net.URI.create(url)).header("Authorization", System.getenv("TOKEN"));
            HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.discarding());
        } } }"#;
    let tiers = tiers_with(&["go", "java", "keytool", "cargo"]);
    if tiers.is_empty() {
        return;
    }
    let lab = Lab::with_policy(POLICY);
    lab.user.0.write("workspace/get.go", go);
    lab.user.0.write("workspace/Get.java", java);
    lab.user.outside("GO_TELEMETRY_CHILD=2 go build get.go; cargo init -q --vcs none --name app
        keytool -importcert -noprompt -file ../servers/bad.pem -keystore own.jks -storetype JKS -storepass secret");
    lab.user.0.write(
        "servers/cargo/config.json",
        r#"{"dl": "https://api.test/none", "auth-required": true}"#,
    );
    let entry =
        json!({"name": "a", "vers": "1.0.0", "deps": [], "cksum": "0".repeat(64), "features": {}});
    lab.user.0.write("servers/cargo/1/a", entry.to_string());
    for tier in tiers {
        lab.user.policy(POLICY);
        for program in ["./get $urls", "java Get.java $urls 2>&1 | sed /^Picked/d"] {
            lab.run_directly(
                tier,
                &format!("urls='https://api.test https://other.test'; {program}"),
            )
            .prints("");
            assert_eq!(lab.seen(), ["api.test / REAL", "other.test / PLACEHOLDER"], "{program}");
        }
        let cargo = "export CARGO_REGISTRIES_OWN_INDEX=sparse+https://api.test/cargo/ CARGO_REGISTRIES_OWN_TOKEN=$TOKEN \
            CARGO_HOME=$TMPDIR/cargo CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token; cargo add -q --registry own a";
        lab.run(tier, cargo).prints("");
        assert!(lab.seen().contains(&"api.test /cargo/1/a REAL".to_owned()));

        // Only Java's own store has this server's certificate.
        lab.user.policy("network.allowed_domains = ['bad.test', '127.0.0.3']\ncredentials.TOKEN.hosts = ['api.test']");
        let own = format!(
            "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore={}",
            lab.user.0.path("workspace/own.jks").display()
        );
        let text = format!("{WITHOUT_THE_VARIABLES}; java Get.java https://bad.test 2>/dev/null");
        lab.run_with(&["--sandbox", tier, "--env", &own], &text).prints("");
        assert_eq!(lab.seen(), ["bad.test / PLACEHOLDER"]);
    }
}
