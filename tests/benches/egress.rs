//! A download and a crowd of connections, from the sandbox through the proxy, and directly. Also what a proxy
//! adds to the start of a run.
#![expect(clippy::unwrap_used, reason = "a panic fails the benchmark")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use rustls::{ServerConnection, StreamOwned};
use tollrun::egress::{Authority, Roots};
use tollrun::{AllowAll, Policy, Request, StartOptions, Tier};
use tollrun_tests::Scratch;

const CROWD: usize = 500;
/// One download takes from half to twice the median, so it takes many to tell a ratio to a twentieth.
const ROUNDS: usize = 51;
const STARTS: usize = 200;

/// Nobody in the crowd is answered until all of it has arrived.
fn serve(mut client: impl Read + Write) {
    static ARRIVED: Barrier = Barrier::new(CROWD);
    let head =
        BufReader::new(&mut client).lines().map(Result::unwrap).take_while(|it| !it.is_empty());
    if head.collect::<String>().contains("/crowd") {
        ARRIVED.wait();
        return client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
    }
    write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 1 << 30).unwrap();
    // A search for a token has more to do in text than in zeros.
    let mebibyte: Vec<u8> =
        include_bytes!("../../Cargo.lock").iter().cycle().take(1 << 20).copied().collect();
    (0..1024).for_each(|_| client.write_all(&mebibyte).unwrap());
    client.flush().unwrap();
}

fn listen(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    let address = listener.local_addr().unwrap();
    let in_a_thread = move |client| {
        let serve = serve.clone();
        thread::spawn(move || serve(client));
    };
    thread::spawn(move || listener.incoming().flatten().for_each(in_a_thread));
    address
}

fn peak() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().to_owned()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (scratch, authority) = (Scratch::default(), Authority::new().unwrap());
    let tls = tollrun_credentials::server_config(&authority, "127.0.0.2", None).unwrap();
    let address = listen(serve);
    let secure = listen(move |client| {
        serve(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), client));
    });
    scratch.write("roots.pem", Roots::default().and_authority(&authority).to_pem());
    scratch.write("token", "ghp_0123456789abcdefghijklmnopqrstuvwxyz");

    let listed = format!("network.allowed_domains = ['{address}']");
    let with_a_token = format!("credentials.TOKEN = {{ hosts = ['{secure}'], file = '../token' }}");
    let [listed, with_a_token] =
        [listed, with_a_token].map(|text| Policy::from_toml(&text).unwrap());
    let runner = |policy: Policy| {
        let builder = tollrun::builder_in(scratch.path("state"), AllowAll);
        builder.workspace(scratch.path("workspace")).policy(policy).build()
    };
    let [direct, proxied, opened] =
        [Policy::default().with_tier(Tier::None), listed, with_a_token].map(runner);
    let request = |text: String| Request::shell(text).with_env("HOME", scratch.path("home"));
    let roots =
        ["SSL_CERT_FILE", "CURL_CA_BUNDLE"].map(|it| (it.into(), scratch.path("roots.pem").into()));

    let closed = runner(Policy::default());
    let starts = [("no rule", &closed), ("an allowed host", &proxied), ("a credential", &opened)];
    let mut times = starts.map(|_| Vec::new());
    for _ in 0..STARTS {
        for ((_, runner), times) in starts.iter().zip(&mut times) {
            let began = Instant::now();
            assert!(!runner.run(request("true".to_owned())).await.failed());
            times.push(began.elapsed());
        }
    }
    for ((name, _), mut times) in starts.into_iter().zip(times) {
        println!("`true` with {name}: {:.2?}", times.select_nth_unstable(STARTS / 2).1);
    }

    // Each has the index of the way that it is compared with.
    let ways = [
        ("direct", &direct, format!("{address}"), 0),
        ("HTTP", &proxied, format!("{address}"), 0),
        ("CONNECT", &proxied, format!("-p {address}"), 0),
        ("ignoring the proxy", &proxied, format!("--noproxy '*' {address}"), 0),
        ("direct TLS", &direct, format!("https://{secure}"), 4),
        ("with a credential", &opened, format!("--oauth2-bearer $TOKEN https://{secure}"), 4),
    ];
    let mut times = ways.each_ref().map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, runner, arguments, _), times) in ways.iter().zip(&mut times) {
            let request = request(format!("curl -fsS -o /dev/null {arguments}"));
            let done = runner
                .start_with(request, StartOptions::new().with_inherited_variables(roots.clone()))
                .wait()
                .await;
            assert!(!done.failed(), "{done:?}");
            assert_eq!(done.details().credentials_used.is_empty(), !arguments.contains("TOKEN"));
            times.push(done.details().duration);
        }
    }
    let medians = times.map(|mut times| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64());
    for ((name, .., other), median) in ways.iter().zip(medians) {
        println!("1 GiB, {name}: {median:.2} s, ratio {:.2}", median / medians[*other]);
    }
    println!("peak resident: {}", peak());

    for (name, flags) in [("tunnels", "-p"), ("plain connections", "--noproxy '*'")] {
        let half = format!(
            "curl -sZ {flags} --parallel-immediate --parallel-max 250 -w '%{{http_code}}\\n' '{address}/crowd[1-250]' 2>&-"
        );
        let done = proxied.run(request(format!("({half} & {half}; wait) | grep -c 200"))).await;
        let (count, took) = (done.tail().trim(), done.details().duration);
        println!("{count} of {CROWD} {name} at once, in {took:?}; peak resident: {}", peak());
        assert_eq!(count, CROWD.to_string());
    }
}
