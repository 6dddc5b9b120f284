//! A web server on loopback that stands in for every package index. It only serves files.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::{fs, thread};

/// The jobs' own hosts file has this name. The address is not `localhost`, which a sandbox reaches in another way.
pub(super) const NAME: &str = "index.test";
/// This leads to the same address, and no job asks for it.
pub(super) const OTHER_NAME: &str = "other.test";
pub(super) const ADDRESS: &str = "127.0.0.2";

#[derive(Default)]
pub(super) struct Traffic {
    /// While this is set, every request is refused.
    pub(super) is_down: AtomicBool,
    pub(super) files_served: AtomicUsize,
    /// How many requests have carried a login.
    pub(super) logins: AtomicUsize,
}

pub(super) struct Index {
    pub(super) port: u16,
    pub(super) traffic: Arc<Traffic>,
}

impl Index {
    /// Serves `root` until this process ends.
    pub(super) fn serve(root: PathBuf) -> io::Result<Self> {
        let listener = TcpListener::bind((ADDRESS, 0))?;
        let index = Self { port: listener.local_addr()?.port(), traffic: Arc::default() };
        let traffic = Arc::clone(&index.traffic);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (root, traffic) = (root.clone(), Arc::clone(&traffic));
                thread::spawn(move || answer(&client, &root, &traffic));
            }
        });
        Ok(index)
    }
}

fn answer(mut client: &TcpStream, root: &Path, traffic: &Traffic) -> io::Result<()> {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    if head.iter().any(|line| line.to_ascii_lowercase().starts_with("authorization:")) {
        traffic.logins.fetch_add(1, SeqCst);
    }
    let mut request = head.first().map_or("", String::as_str).split([' ', '?']);
    let (method, path) = (request.next(), request.next().unwrap_or_default());
    let mut file = root.join(path.trim_start_matches('/'));
    if file.is_dir() {
        file.push("index.html");
    }
    let kind = match file.extension().and_then(|it| it.to_str()) {
        Some("html") => "text/html",
        Some("json") => "application/json",
        _ => "application/octet-stream",
    };
    let (status, body) = match fs::read(&file) {
        _ if traffic.is_down.load(SeqCst) => ("403 Down", Vec::new()),
        Ok(body) if !path.contains("..") => {
            traffic.files_served.fetch_add(1, SeqCst);
            ("200 OK", body)
        }
        _ => ("404 Not Found", Vec::new()),
    };
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    client.write_all(&[head.as_bytes(), if method == Some("HEAD") { &[] } else { &body }].concat())
}
