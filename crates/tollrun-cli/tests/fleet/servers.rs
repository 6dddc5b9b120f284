//! The servers, on loopback, with their telemetry off.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;

use tollrun_tests::{Scratch, eventually, is_alive};

use crate::Process;

pub(crate) const PASSWORD: &str = "correct-horse";
const NOBODY: u32 = 65534;

/// Below the ports that the kernel hands out, so that it is still free after a restart.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(21000);
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

fn command(scratch: &Scratch, words: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("exec {words}")]).env_clear().envs(scratch.env());
    command
        .current_dir(scratch.path(""))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

fn succeeds(mut command: Command) -> bool {
    command.status().unwrap().success()
}

/// Gives a port that leads to the port `to`. `filter` sees the bytes of both directions, may change
/// them, and says whether to pass them on.
pub(crate) fn relay(to: u16, filter: impl Fn(&mut [u8]) -> bool + Clone + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let pass = move |mut from: &TcpStream, mut to: &TcpStream| {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if filter(&mut buffer[..count]) {
                drop(to.write_all(&buffer[..count]));
            }
        }
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten().take(100) {
            let ends = Arc::new([client, TcpStream::connect(("127.0.0.1", to)).unwrap()]);
            for (from, ends, pass) in [(0, ends.clone(), pass.clone()), (1, ends, pass.clone())] {
                thread::spawn(move || pass(&ends[from], &ends[1 - from]));
            }
        }
    });
    port
}

pub(crate) struct Postgres {
    pub(crate) scratch: Scratch,
    pub(crate) port: u16,
}

impl Postgres {
    pub(crate) fn new() -> Self {
        let it = Self { scratch: Scratch::default(), port: free_port() };
        it.scratch.write("password", PASSWORD);
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(it.scratch.path(""), Some(NOBODY), None).unwrap();
        }
        assert!(succeeds(
            it.command("initdb -D data -U tollrun -E UTF8 -A scram-sha-256 --pwfile password -N")
        ));
        assert!(succeeds(it.command(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false \
             -keyout data/server.key -out data/server.crt"
        )));
        it.start();
        it
    }

    /// PostgreSQL does not run as root.
    fn command(&self, words: &str) -> Command {
        let mut command = command(&self.scratch, words);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub(crate) fn start(&self) {
        let options =
            "-h 127.0.0.1 -k \"\" -c ssl=on -c shared_preload_libraries=pg_stat_statements";
        assert!(succeeds(
            self.command(&format!(
                "pg_ctl start -w -D data -l log -o '-p {} {options}'",
                self.port
            ))
        ));
    }

    /// As in a crash.
    pub(crate) fn stop(&self) -> bool {
        succeeds(self.command("pg_ctl stop -w -D data -m immediate"))
    }

    pub(crate) fn url(&self, parameters: &str) -> String {
        format!("postgres://tollrun:{PASSWORD}@127.0.0.1:{}/postgres?{parameters}", self.port)
    }

    pub(crate) fn sql(&self, sql: &str) -> String {
        let mut psql = self.command(&format!("psql -XAtq '{}' -c \"{sql}\"", self.url("")));
        String::from_utf8(psql.stdout(Stdio::piped()).output().unwrap().stdout).unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

pub(crate) struct S3 {
    process: Option<Process>,
    scratch: Scratch,
    ports: [u16; 8],
}

impl S3 {
    pub(crate) fn new() -> Self {
        let mut it = Self {
            process: None,
            scratch: Scratch::default(),
            ports: [(); 8].map(|()| free_port()),
        };
        let identities = [
            ("key", &["Admin", "Read", "Write", "List"][..]),
            ("cannot-list", &["Read", "Write"]),
            ("cannot-read", &["List"]),
        ]
        .map(|(name, actions)| {
            let credentials = serde_json::json!([{"accessKey": name, "secretKey": PASSWORD}]);
            serde_json::json!({"name": name, "credentials": credentials, "actions": actions})
        });
        it.scratch.write("s3.json", serde_json::json!({"identities": identities}).to_string());
        it.start();
        it
    }

    pub(crate) fn start(&mut self) {
        let names = ["s3", "master", "volume", "filer"];
        let ports = names.iter().zip(self.ports.chunks(2));
        let ports: Vec<_> = ports
            .map(|(it, at)| format!("-{it}.port={} -{it}.port.grpc={}", at[0], at[1]))
            .collect();
        let words = format!(
            "weed -logtostderr server -dir=home -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false {} \
             -master.volumeSizeLimitMB=256 -volume.max=50 -volume.minFreeSpace=0 -filer.localSocket=f.sock \
             -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s.sock",
            ports.join(" ")
        );
        self.process = Some(Process(command(&self.scratch, &words).spawn().unwrap()));
        eventually(|| self.put("", "") && self.put("/probe", "x"));
    }

    pub(crate) fn stop(&mut self) {
        let pid = self.process.as_ref().unwrap().0.id().to_string();
        self.process = None;
        assert!(!is_alive(&pid));
    }

    /// Making the bucket again counts as success.
    pub(crate) fn put(&self, path: &str, content: &str) -> bool {
        let curl = format!(
            "curl -sm 5 -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u key:{PASSWORD} --data-binary '{content}' \
             -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' {} 'http://127.0.0.1:{}/bucket{path}'",
            if path.is_empty() { "" } else { "-f" },
            self.ports[0]
        );
        succeeds(command(&self.scratch, &curl))
    }

    pub(crate) fn port(&self) -> u16 {
        self.ports[0]
    }

    pub(crate) fn url(&self) -> String {
        format!("s3://key:{PASSWORD}@bucket/runs?endpoint=http://127.0.0.1:{}", self.ports[0])
    }
}

pub(crate) struct Temporal {
    _process: Process,
    scratch: Scratch,
    pub(crate) address: String,
}

impl Temporal {
    pub(crate) fn new() -> Self {
        let (scratch, port) = (Scratch::default(), free_port());
        let mut server = command(
            &scratch,
            &format!("temporal server start-dev --headless --ip 127.0.0.1 -p {port}"),
        );
        let process = Process(server.env("TEMPORAL_VERSION_CHECK_DISABLED", "1").spawn().unwrap());
        let it = Self { _process: process, scratch, address: format!("127.0.0.1:{port}") };
        eventually(|| it.cli("operator namespace describe -n default").contains("Registered"));
        it
    }

    pub(crate) fn cli(&self, words: &str) -> String {
        let mut cli =
            command(&self.scratch, &format!("temporal --address {} {words}", self.address));
        String::from_utf8(cli.stdout(Stdio::piped()).output().unwrap().stdout).unwrap()
    }
}
