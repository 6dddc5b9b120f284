//! Programs that ignore the proxy's variables.

use tollrun_tests::host_has;

use super::{Lab, TIERS, tiers_with};
use crate::{Ran, TOLLRUN, User};

const POLICY: &str = "[network]
allowed_domains = ['api.test', '*.wild.test:80', '127.0.0.2/31']
denied_domains = ['no.wild.test']";

/// It prints a server's first line, or the error.
const SOCKET: &str = r"cat >call.py <<'END'
import errno, socket, sys
for target in sys.argv[2:]:
    try:
        server = socket.create_connection(target.split(':'), timeout=float(sys.argv[1]) or None)
        print(server.makefile().readline().strip())
    except OSError as error:
        print(errno.errorcode.get(error.errno, 'no name'))
END
python3 call.py";

#[test]
fn a_plain_socket_reaches_an_allowed_name_and_no_other() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        for timeout in [0, 20] {
            let targets = "api.test:22 127.0.0.2:22 api.test:23 unlisted.test:22 a.wild.test:22 no.wild.test:80";
            let done = lab.run_directly(tier, &format!("{SOCKET} {timeout} {targets}"));
            let printed =
                "I speak first\nI speak first\nECONNREFUSED\nno name\nENETUNREACH\nno name\n";
            assert_eq!(done.text("tail"), printed, "{tier}: {done:?}");
            let denials =
                ["unlisted.test allowed", "a.wild.test:22 allowed", "no.wild.test denied"];
            assert_eq!(done.denials(), denials.map(|it| format!("connect {it}_domains")));
        }
    }
}

#[test]
fn nodes_fetch_and_its_own_resolver_work_with_and_without_reports() {
    // `resolve4` is c-ares, which drops a reply from any other address than it has asked.
    let program = "const get = async (url) => (await fetch(url)).text()
        const all = await Promise.all([...Array(100)].map(() => get('http://a.wild.test')))
        const [address] = await (await import('dns')).promises.resolve4('api.test')
        console.log(new Set(all), await get(`http://${address}`), await get('http://other.test').catch(() => 'no'))";
    for tier in tiers_with(&[]) {
        for reports in [true, false] {
            let lab = Lab::with_policy(&format!("sandbox.report_denials = {reports}\n{POLICY}"));
            lab.user.0.write("workspace/get.mjs", program);
            let done = lab.run_directly(tier, "node get.mjs");
            assert_eq!(done.text("tail"), "Set(1) { 'hello\\n' } hello\n no\n", "{tier}: {done:?}");
            assert_eq!(done.denials(), ["connect other.test allowed_domains"]);
            assert_eq!(lab.requests().len(), 101);
        }
    }
}

#[test]
fn connections_that_are_reset_at_once_leave_nothing_behind() {
    let program = "import socket, struct
for _ in range(300):
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 0))
        client.connect(('127.0.0.2', 22))";
    for tier in tiers_with(&[]) {
        let done = Lab::with_policy(POLICY).run(tier, &format!("python3 -c \"{program}\""));
        assert_eq!(done.prints("").list("diagnostics"), [""; 0]);
    }
}

#[test]
fn large_downloads_arrive_whole_by_every_way() {
    for tier in tiers_with(&[]) {
        let get = |flags| format!("curl -sS {flags} api.test/large | md5sum");
        let text =
            ["", "-p", "--noproxy '*'", "--socks5-hostname ${http_proxy#*//}"].map(get).join("; ");
        let text =
            format!("({text}; yes 0123456789 | tr -d '\\n' | head -c 20M | md5sum) | uniq | wc -l");
        Lab::with_policy(POLICY).run(tier, &text).prints("1\n");
    }
}

#[test]
fn the_hosts_own_proxy_may_speak_tls() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(&format!("credentials.TOKEN.hosts = ['api.test']\n{POLICY}"));
        let text = "curl -sS a.wild.test; curl -sS -H \"Authorization: $TOKEN\" --noproxy '*' https://api.test";
        let mut run = lab.command(&TOLLRUN);
        run.env("ALL_PROXY", "https://localhost:3128").args(["run", "--sandbox", tier, "-c", text]);
        assert_eq!(Ran::of(&mut run).parts(), (0, "proxied\nhello\n", ""));
        assert_eq!(lab.requests(), ["api.test:443 api.test:443 -", "api.test / REAL"]);
    }
}

#[test]
fn a_name_for_the_loopback_still_means_the_commands_own() {
    for tier in tiers_with(&[]) {
        let text = "getent hosts mine.test | tr -s ' '; grep -c api.test /etc/hosts; :";
        Lab::with_policy(POLICY).run(tier, text).prints("127.0.0.1 localhost mine.test\n0\n");
    }
}

#[test]
fn each_run_of_a_session_has_its_own_look_ups() {
    for tier in tiers_with(&[]) {
        let lab = Lab::with_policy(POLICY);
        let run = |text| lab.run_with(&["--sandbox", tier, "--session", "dev"], text);
        let job = "getent hosts api.test >/dev/null
            (until [ -e go ]; do sleep 0.02; done; curl -s --noproxy '*' api.test >got) &";
        run(job).prints("");
        run("curl -s --noproxy '*' other.test").fails_with(&["connect other.test allowed_domains"]);
        run(": >go; until [ -s got ]; do sleep 0.02; done; cat got").prints("hello\n");
    }
}

/// These need no servers, since no look-up leaves the sandbox.
#[test]
fn without_an_allowed_domain_a_denial_names_the_host() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "curl", "python3"])) {
        let user = User::default();
        user.in_tier(tier, "curl https://nowhere.invalid")
            .fails_with(&["connect nowhere.invalid allowed_domains"]);
        // musl asks in this way, without connecting.
        let query = r"b'\0\1\1\0\0\1\0\0\0\0\0\0\4else\7invalid\0\0\1\0\1'";
        let send =
            format!("import socket; socket.socket(type=2).sendto({query}, ('127.0.0.1', 53))");
        user.sandboxed_with(
            &["--sandbox", tier, "--env", &format!("SEND={send}")],
            r#"python3 -c "$SEND""#,
        )
        .fails_with(&["connect else.invalid allowed_domains"]);
    }
}

#[test]
fn a_reply_comes_from_the_address_that_was_asked_and_udp_goes_nowhere_else() {
    let program = r"import select, socket
server = (open('/etc/resolv.conf').read().split()[1], 53)
client = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
for receive in [client.recvfrom, client.recvmsg]:
    client.sendto(b'\0\1\1\0\0\1\0\0\0\0\0\0\1a\7invalid\0\0\1\0\1', server)
    select.select([client], [], [])
    reply, *_, sender = receive(512)
    print(sender == server, socket.inet_ntoa(reply[-4:]) == socket.gethostbyname('a.invalid'))
client.sendto(b'', ('a.invalid', 443))";
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "python3"])) {
        let user = User::default();
        user.policy("network.allowed_domains = ['a.invalid']");
        user.0.write("workspace/ask.py", program);
        let done = user.in_tier(tier, "python3 ask.py 2>/dev/null");
        done.fails_with(&["connect a.invalid:443 allowed_domains"]).notes("only TCP");
        assert_eq!(done.text("tail"), "True True\nTrue True\n");
    }
}
