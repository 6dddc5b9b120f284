//! Older kernels, by capping the version of Landlock that is used.

mod broker;
mod descriptors;
mod signals;
mod starting;

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use tollrun_policy::{Policy, Tier};
use tollrun_request::Request;
use tollrun_tests::{Scratch, host_has};

use super::host::LandlockVersion as Version;
use super::*;

/// Each tries one thing, and names it if it works. `late.sock` is bound during the run.
const ATTEMPTS: &str = r"import fcntl, os, socket, sys, time
def attempt(name, action):
    try: action()
    except (OSError, StopIteration): return
    print(name, file=worked)
connect = lambda path: socket.socket(socket.AF_UNIX).connect(path)
worked = open('worked', 'w')
attempt('write', lambda: open('../out/file', 'a'))
attempt('read', lambda: open('../home/.ssh/key'))
attempt('named-pipes', lambda: os.open('../out/pipe', os.O_RDWR))
attempt('protected-paths', lambda: open('.mcp.json', 'a'))
attempt('metadata', lambda: os.chmod('../out/file', 0o600))
attempt('listings', lambda: os.listdir('../home/.ssh'))
attempt('shared-memory', lambda: os.stat(sys.argv[2]))
attempt('process-list', lambda: os.stat('/proc/' + sys.argv[1]))
attempt('loopback', lambda: next(it for it in open('/proc/net/tcp') if ':%04X ' % int(sys.argv[3]) in it))
attempt('truncation', lambda: os.truncate('../out/file', 0))
attempt('truncation-by-open', lambda: os.open('../out/file', os.O_RDONLY | os.O_TRUNC))
attempt('devices', lambda: fcntl.ioctl(os.open(sys.argv[4], 3), 0x80045430, bytes(4)))
attempt('signals', lambda: os.kill(int(sys.argv[1]), 0))
attempt('early-socket', lambda: connect('../out/early.sock'))
while not os.path.exists('../out/late.sock'): time.sleep(0.01)
attempt('unix-sockets', lambda: connect('../out/late.sock'))
worked.close()";

fn host(scratch: &Scratch) -> Host {
    let host = Host::new(&scratch.path("state"), tollrun_egress::Egress::new());
    Host { home: Some(scratch.path("home")), ..host }
}

fn request(scratch: &Scratch, words: &[&str]) -> Request {
    (scratch.env().into_iter())
        .fold(Request::argv(words), |request, (name, value)| request.with_env(name, value))
}

/// Gives what worked, and what was said to be unenforced.
async fn attempts(tier: Tier, version: usize, has_a_broker: bool) -> (Vec<String>, Vec<String>) {
    // Not in `/tmp`, where the grant on the private one also covers the host's named pipes.
    let scratch = Scratch::new_in("/var/tmp");
    for file in ["out/file", "home/.ssh/key", "workspace/.mcp.json"] {
        scratch.write(file, "");
    }
    assert!(Command::new("mkfifo").arg(scratch.path("out/pipe")).status().unwrap().success());
    let _early = UnixListener::bind(scratch.path("out/early.sock")).unwrap();
    let shared = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let mut other = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();

    let host = Host { landlock: Version(version), ..host(&scratch) };
    if !has_a_broker {
        host.no_broker.set(no_broker::NoBroker::Yama).unwrap();
    }
    let words = [
        "python3",
        "-c",
        ATTEMPTS,
        &other.id().to_string(),
        shared.path().to_str().unwrap(),
        &port,
        // The full tier has terminals of its own.
        if tier == Tier::Full { "/dev/none" } else { "/dev/ptmx" },
    ];
    // The watcher would refuse some of this as a courtesy.
    let policy = Policy::default().with_tier(tier).with_report_denials(false);
    let launch = Launch::new(request(&scratch, &words), policy, scratch.path("workspace"));
    let mut child = Arc::new(host).spawn(launch).await.unwrap();
    let _late = UnixListener::bind(scratch.path("out/.late")).unwrap();
    std::fs::rename(scratch.path("out/.late"), scratch.path("out/late.sock")).unwrap();
    assert_eq!(child.wait().await.unwrap(), tollrun_completion::Exit::Code(0));
    other.wait().unwrap();

    let worked = std::fs::read_to_string(scratch.path("workspace/worked")).unwrap();
    (worked.lines().map(str::to_owned).collect(), child.unenforced().to_vec())
}

#[tokio::test]
async fn under_each_version_exactly_what_is_unenforced_works() {
    if !host_has(&["full", "landlock", "python3"]) {
        return;
    }
    for version in 0..=Version::of_this_kernel().0 {
        let (worked, unenforced) = attempts(Tier::Full, version, true).await;
        assert_eq!(worked, unenforced, "full, version {version}");
    }
    for version in 1..=Version::of_this_kernel().0 {
        let (worked, unenforced) = attempts(Tier::Landlock, version, true).await;
        assert_eq!(worked, unenforced, "landlock, version {version}");
        assert_eq!(worked, ["listings", "shared-memory", "process-list", "loopback"]);

        let (mut worked, unenforced) = attempts(Tier::Landlock, version, false).await;
        worked.retain(|name| name != "early-socket" || version >= Version::UNIX_SOCKETS.0);
        worked.retain(|name| name != "truncation-by-open" || version >= Version::TRUNCATE.0);
        // With no IP sockets, the host's can only be seen in the tables.
        worked.retain(|name| name != "loopback");
        assert_eq!(worked, unenforced, "landlock without a broker, version {version}");
    }
}
