//! Cuts a guest's power at random while it makes runs with ids and without, and checks what is left each time.
//!
//! Killing qemu drops all that the guest has not written to its disk. To spare a boot, each round starts
//! from the saved memory of a guest that has never mounted that disk. The guest has no C library, so this also
//! shows that the binary needs none.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Job;
use super::files::{Files, make_a_disk, make_an_initrd, script};
use super::guests::add_the_machine;
use crate::cross::{self, Processor};
use crate::finish;

const CUTS: u32 = 200;
const CUTS_WITHOUT_SYNCS: u32 = 10;
/// A cut comes at most this long after the round's first run has begun. That is the time of a few runs.
const LATEST_CUT_MS: u64 = 800;
/// This only ends a guest that hangs.
const MOST_SILENCE: Duration = Duration::from_mins(5);

struct Machine {
    kernel: PathBuf,
    initrd: PathBuf,
    directory: PathBuf,
}

/// A running guest. Dropping it cuts its power.
struct Guest {
    qemu: Child,
    lines: Receiver<String>,
}

/// What the guests have said so far, and what of that is wrong.
#[derive(Default)]
struct Evidence {
    executions: BTreeMap<String, u32>,
    reported: BTreeMap<String, Value>,
    /// The completions of runs without an id, which may be lost.
    unnamed: Vec<Value>,
    /// How many of those are listed in the end as they were reported.
    unnamed_kept: usize,
    /// The ids that have been begun since the last start.
    recent: Vec<String>,
    faults: Vec<String>,
}

pub(super) fn prepare(files: &mut Files) -> Result<Job> {
    let (kernel, tollrun) =
        (files.kernel("6.1", Processor::X86_64)?, cross::static_binary(Processor::X86_64)?);
    let mut build = |name: &str, flags: &[&str]| {
        files.renewed(name, |program| {
            finish(
                Command::new("cc")
                    .args(flags)
                    .arg(script("without-syncs.c"))
                    .arg("-o")
                    .arg(program),
            )
        })
    };
    let without_syncs = build("without-syncs", &["-static"])?;
    let without_the_spools = build("without-the-spools-syncs", &["-static", "-DONLY_THE_SPOOL"])?;
    let more = [
        ("init", &*script("power.sh")),
        ("tollrun", &tollrun),
        ("without-syncs", &without_syncs),
        ("without-the-spools-syncs", &without_the_spools),
    ];
    let initrd = files.renewed("initrd-power", |initrd| make_an_initrd(&kernel, &more, initrd))?;
    let directory = files.renewed("power", |directory| Ok(fs::create_dir(directory)?))?;
    let machine = Machine { kernel, initrd, directory };
    Ok(Box::new(move |log| machine.test(&mut File::create(log)?)))
}

impl Machine {
    fn test(&self, log: &mut File) -> Result<String> {
        self.save_a_booted_guest()?;
        // Each promise must be seen to break when the syncs behind it are taken out.
        let mut summary = Vec::new();
        for (wrapper, breaches) in [
            ("/without-syncs", &["ran twice", "has another completion than was reported"][..]),
            ("/without-the-spools-syncs", &["has lost its output"]),
        ] {
            let faults = self.cut(CUTS_WITHOUT_SYNCS, wrapper, log)?.faults;
            for breach in breaches {
                let count = faults.iter().filter(|fault| fault.ends_with(breach)).count();
                ensure!(
                    count > 0,
                    "the test is broken: under {wrapper} no id {breach}, but {faults:?}"
                );
                summary.push(format!(
                    " under {wrapper}, {CUTS_WITHOUT_SYNCS} cuts: {count} × {breach}\n"
                ));
            }
        }
        let Evidence { reported, unnamed, unnamed_kept, faults, .. } =
            self.cut(CUTS, "env", log)?;
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        let count = |outcome: &str| reported.values().filter(|it| it["outcome"] == outcome).count();
        let (exited, unknown) = (count("exited"), count("unknown"));
        ensure!(exited > 0 && unknown > 0, "the cuts have missed the runs");
        let (ids, unnamed) = (reported.len(), unnamed.len());
        ensure!(
            (1..unnamed).contains(&unnamed_kept),
            "the cuts have missed the runs without an id"
        );
        Ok(format!(
            " {CUTS} cuts, {ids} ids: {exited} exited, {unknown} unknown; without an id, {unnamed_kept} of \
             {unnamed} kept\n{}",
            summary.concat()
        ))
    }

    /// `wrapper` is the program under which tollrun runs.
    fn cut(&self, cuts: u32, wrapper: &str, log: &mut File) -> Result<Evidence> {
        self.wipe_the_disk()?;
        let (mut evidence, mut random) = (Evidence::default(), fastrand::Rng::with_seed(19));
        for round in 0..=cuts {
            let mut guest = self.start(&["-incoming", "exec:cat memory"])?;
            guest.read_until("READY")?;
            let (is_last, earlier) =
                (round == cuts, std::mem::take(&mut evidence.recent).join(" "));
            let order =
                format!("{round} {wrapper} {} {earlier}", if is_last { "list" } else { "run" });
            writeln!(guest.qemu.stdin.as_ref().context("qemu has no input")?, "\n{order}")?;
            // Some cuts fall while the guest recovers from the one before.
            let is_early = !is_last && random.u8(..8) == 0;
            let mut lines = guest.read_until(if is_early { "MOUNTED" } else { "GO" })?;
            if !is_last {
                thread::sleep(Duration::from_millis(random.u64(..LATEST_CUT_MS)));
            }
            guest.qemu.kill()?;
            lines.extend(guest.lines.iter());
            writeln!(log, "{}", lines.join("\n"))?;
            if is_early {
                evidence.recent = earlier.split_whitespace().map(str::to_owned).collect();
            }
            for line in &lines {
                evidence.take_in(line);
            }
            if is_last {
                evidence.check_the_list(&lines);
            }
        }
        Ok(evidence)
    }

    fn wipe_the_disk(&self) -> Result<()> {
        make_a_disk(None, "256M", &self.directory.join("disk"))
    }

    fn save_a_booted_guest(&self) -> Result<()> {
        self.wipe_the_disk()?;
        let guest = self.start(&["-monitor", "unix:monitor,server,nowait"])?;
        guest.read_until("READY")?;
        let mut monitor = UnixStream::connect(self.directory.join("monitor"))?;
        // The monitor takes the second command only when the first is done.
        monitor.write_all(b"migrate \"exec:cat >memory\"\nquit\n")?;
        guest.lines.iter().for_each(drop);
        Ok(())
    }

    fn start(&self, options: &[&str]) -> Result<Guest> {
        let mut qemu = Command::new("qemu-system-x86_64");
        add_the_machine(&mut qemu, Processor::X86_64, &self.kernel, &self.initrd, "");
        qemu.args(["-m", "192", "-drive", "file=disk,format=raw,if=virtio"]).args(options);
        let mut qemu = qemu
            .current_dir(&self.directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (mut console, (sender, lines)) =
            (BufReader::new(qemu.stdout.take().context("qemu has no output")?), mpsc::channel());
        thread::spawn(move || {
            let mut line = String::new();
            // A line that the cut has left unfinished was never reported.
            while console.read_line(&mut line).is_ok() && line.ends_with('\n') {
                drop(sender.send(line.trim().to_owned()));
                line.clear();
            }
        });
        Ok(Guest { qemu, lines })
    }
}

impl Guest {
    fn read_until(&self, last: &str) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        loop {
            match self.lines.recv_timeout(MOST_SILENCE) {
                Ok(line) if line == last => return Ok(lines),
                Ok(line) => lines.push(line),
                Err(_) => bail!("the guest never said {last}, but {lines:?}"),
            }
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        drop(self.qemu.kill().and_then(|()| self.qemu.wait()));
    }
}

impl Evidence {
    fn take_in(&mut self, line: &str) {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("BEGIN", id) => self.recent.push(id.to_owned()),
            ("RAN", id) => {
                let count = self.executions.entry(id.to_owned()).or_default();
                *count += 1;
                self.faults.extend((*count > 1).then(|| format!("{id} ran twice")));
            }
            ("ANSWER", json) => {
                self.take_an_answer(&serde_json::from_str(json).unwrap_or_default());
            }
            ("UNNAMED", json) => self.unnamed.push(serde_json::from_str(json).unwrap_or_default()),
            ("FAULT", what) => self.faults.push(what.to_owned()),
            _ => {}
        }
    }

    fn take_an_answer(&mut self, answer: &Value) {
        let id = answer["id"].as_str().unwrap_or_default();
        let first = self.reported.entry(id.to_owned()).or_insert_with(|| answer.clone());
        if answer["outcome"] != "exited" && answer["outcome"] != "unknown" {
            self.faults.push(format!("a run got the answer {answer}"));
        } else if !are_alike(first, answer) {
            self.faults.push(format!("{id} has another completion than was reported"));
        }
    }

    /// It may have lost its completion, but what it says must be true.
    fn check_an_unnamed(&mut self, record: &Value) {
        let command = record["command"].to_string();
        let has_run = command.split(' ').any(|label| self.executions.contains_key(label));
        let reported = self.unnamed.iter().find(|it| it["id"] == record["id"]);
        let is_true = match record["outcome"].as_str() {
            Some("unknown") => true,
            Some("exited") => has_run && reported.is_none_or(|it| are_alike(it, record)),
            _ => !has_run && record["spawned"] == false,
        };
        self.unnamed_kept += usize::from(reported.is_some_and(|it| are_alike(it, record)));
        self.faults.extend((!is_true).then(|| format!("a run has the wrong record {record}")));
    }

    /// The last guest lists every record, so that a loss in any later round is found too.
    fn check_the_list(&mut self, lines: &[String]) {
        let records = lines
            .iter()
            .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("LISTED ")?).ok());
        let (unnamed, records): (Vec<Value>, Vec<Value>) =
            records.partition(|it| it["command"].to_string().contains("unnamed-"));
        for record in &unnamed {
            self.check_an_unnamed(record);
        }
        // An attempt that was cut before its command started is listed too, beside the one that then ran it.
        let records: Vec<Value> = records.into_iter().filter(|it| it["spawned"] != false).collect();
        for record in &records {
            self.take_an_answer(record);
        }
        let lost =
            self.reported.keys().filter(|id| !records.iter().any(|it| it["id"] == id.as_str()));
        self.faults.extend(lost.map(|id| format!("{id} is not listed")));
    }
}

fn are_alike(one: &Value, other: &Value) -> bool {
    let keys = [
        "outcome",
        "exitCode",
        "attempt",
        "startedAt",
        "durationMs",
        "artifactRef",
        "outputBytes",
        "outputChecksum",
    ];
    keys.iter().all(|key| one[key] == other[key])
}
