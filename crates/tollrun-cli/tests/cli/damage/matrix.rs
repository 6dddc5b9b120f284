//! Each kind of damage to each file of the state directory, and then every verb.
//!
//! `cargo xtask damage` flips many more bytes, through `TOLLRUN_DAMAGE_FLIPS`.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use tollrun_tests::host_has;

use crate::{Ran, User};

/// The same ids are sent again later, so each run leaves a line in `ran`.
const RUNS: &str = r"
plain() { run --id plain -c 'echo >>ran; echo plain; exit 3'; }
split() { run --id split -c 'echo >>ran; seq 170000; sleep 0.1; seq 9000 >&2; sleep 0.1; echo end'; }
last() { run --id last --idempotent -c 'echo >>ran; echo last'; }
";

/// The filler makes SQLite move the first runs from its log into the database. `../older` is a copy
/// from while the last run ran.
const HISTORY: &str = r"
plain; for _ in $(seq 16); do run -- true; done; $TOLLRUN gc --max-size 0
plain; split; run --cwd .. -- true; cp -r ../state ../older; last; cp -r ../state ../whole";

const VERBS: [&str; 15] = [
    "$TOLLRUN list --json",
    "$TOLLRUN show plain --json",
    "$TOLLRUN wait last --json",
    "$TOLLRUN kill split --json",
    "$TOLLRUN output last",
    "$TOLLRUN output split",
    "$TOLLRUN output split --stream stderr",
    "$TOLLRUN output split --grep '^(77|169999|end)$'",
    "$TOLLRUN output split --stream stdout --count",
    "$TOLLRUN doctor --json",
    "$TOLLRUN gc",
    "plain",
    "split",
    "last",
    "$TOLLRUN output last",
];

/// An error has to name what is wrong, and what to do.
const COMPLAINTS: [(&str, &str); 6] = [
    ("damaged", "restore"),
    ("damaged", "tail"),
    ("damaged", "upgrade"),
    ("has version", "upgrade"),
    ("ledger", "writable"),
    ("ledger", "free some space"),
];

#[derive(Clone, Copy, Debug)]
enum Damage {
    Flip { offset: usize, bit: u8 },
    CutTo(usize),
    Delete,
    OlderCopy,
    ReadOnly,
}

struct Matrix {
    user: User,
    right: Vec<Ran>,
    ran: String,
    /// How often each verb gave the right answer, and how often an error.
    tally: BTreeMap<&'static str, u32>,
}

impl Matrix {
    fn new() -> Self {
        let user = User::default();
        user.script(&format!("{RUNS}{HISTORY}"));
        let (ran, right) = (user.file("ran"), answers(&user, ""));
        assert_eq!((&*ran, user.file("ran")), ("\n\n\n", ran.clone()));
        assert!(right.iter().all(|answer| [0, 3].contains(&answer.status)), "{right:?}");
        Self { user, right, ran, tally: BTreeMap::new() }
    }

    fn restore(&self) {
        assert_eq!(self.user.script("rm -rf ../state; cp -r ../whole ../state").status, 0);
    }

    fn inflict(&self, file: &str, damage: Damage) {
        let path = self.user.0.path("state").join(file);
        let mut bytes = fs::read(&path).unwrap();
        match damage {
            Damage::Flip { offset, bit } => {
                bytes[offset] ^= 1 << bit;
                fs::write(path, bytes)
            }
            Damage::CutTo(length) => fs::write(path, &bytes[..length]),
            Damage::Delete => fs::remove_file(path),
            Damage::OlderCopy => fs::copy(self.user.0.path("older").join(file), path).map(drop),
            Damage::ReadOnly => fs::set_permissions(path, fs::Permissions::from_mode(0o400)),
        }
        .unwrap();
    }

    fn judge(&mut self, case: &str, wrapper: &str) {
        let answers = answers(&self.user, wrapper);
        assert_eq!(self.user.file("ran"), self.ran, "an id ran again after {case}");
        let (mut some_failed, mut doctor_complained) = (false, false);
        for ((verb, answer), right) in VERBS.iter().zip(&answers).zip(&self.right) {
            if verb.contains("doctor") {
                doctor_complained = answer.stdout.contains(r#""name":"state","ok":false"#);
                continue;
            }
            let is_right = answer.parts() == right.parts();
            let shown = |text: &str| {
                text.chars()
                    .rev()
                    .take(600)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .rev()
                    .collect::<String>()
            };
            assert!(
                is_right || is_honest(verb, answer, right),
                "after {case}, `{verb}` gave status {}, {:?} and {:?}",
                answer.status,
                shown(&answer.stdout),
                shown(&answer.stderr),
            );
            some_failed |= !is_right && answer.stderr.contains("damaged");
            *self.tally.entry(if is_right { "right" } else { "named" }).or_default() += 1;
        }
        assert!(doctor_complained || !some_failed, "doctor missed {case}");
    }
}

/// Runs every verb, all inside one `wrapper`.
fn answers(user: &User, wrapper: &str) -> Vec<Ran> {
    let lines = VERBS.iter().enumerate().map(|(nth, verb)| {
        format!("{verb} >../answers/{nth}.out 2>../answers/{nth}.err; echo $? >../answers/{nth}\n")
    });
    user.0.write("answers/script", RUNS.to_owned() + &lines.collect::<String>());
    assert_eq!(user.script(&format!("export -f run; {wrapper} bash ../answers/script")).status, 0);
    let read = |name: String| fs::read_to_string(user.0.path("answers").join(name)).unwrap();
    let answer = |nth: usize| Ran {
        status: read(nth.to_string()).trim().parse().unwrap(),
        stdout: read(format!("{nth}.out")),
        stderr: read(format!("{nth}.err")),
    };
    (0..VERBS.len()).map(answer).collect()
}

/// Whether a wrong answer says that it is, and holds nothing false.
fn is_honest(verb: &str, answer: &Ran, right: &Ran) -> bool {
    let complains = |(what, remedy): &(&str, &str)| {
        answer.stderr.contains(what) && answer.stderr.contains(remedy)
    };
    let warns = answer.status == 0 && answer.stderr.contains("damaged");
    if verb.contains("list") && warns {
        return answer.stdout.lines().all(|line| {
            let record: Value = serde_json::from_str(line).unwrap();
            right.stdout.lines().any(|it| it == line)
                || record["outcome"] == "unknown"
                    && record["reason"].to_string().contains("damaged")
        });
    }
    verb.contains("gc") && warns
        || answer.status == 125
            && COMPLAINTS.iter().any(complains)
            && right.stdout.starts_with(&answer.stdout)
}

fn damages(matrix: &Matrix, file: &str) -> Vec<Damage> {
    let length = fs::read(matrix.user.0.path("whole").join(file)).unwrap().len();
    let mut all = vec![Damage::Delete, Damage::ReadOnly];
    all.extend(matrix.user.0.path("older").join(file).exists().then_some(Damage::OlderCopy));
    if length == 0 {
        return all;
    }
    // Most of what can go wrong is in the database and its log.
    let flips = std::env::var("TOLLRUN_DAMAGE_FLIPS").map_or(8, |it| it.parse().unwrap());
    let flips =
        if file.ends_with("sqlite") || file.ends_with("-wal") { flips } else { 1 + flips / 100 };
    let random = |nth: usize| {
        let mut hasher = DefaultHasher::new();
        (length, nth).hash(&mut hasher);
        usize::try_from(hasher.finish()).unwrap()
    };
    let flip = |nth| Damage::Flip {
        offset: random(nth) / 8 % length,
        bit: random(nth).to_le_bytes()[0] % 8,
    };
    all.extend((0..flips).map(flip));
    all.extend((0..flips.div_ceil(8)).map(|nth| Damage::CutTo(random(flips + nth) % length)));
    all.push(Damage::CutTo(0));
    all
}

#[test]
#[ignore = "it runs some two thousand commands"]
fn no_damage_to_any_file_gives_a_silent_wrong_answer() {
    if !host_has(&["setpriv"]) {
        return;
    }
    let mut matrix = Matrix::new();
    // Root needs to lose its rights for a file's mode to matter.
    let is_root = nix::unistd::geteuid().is_root();
    let without_rights = if is_root { "setpriv --bounding-set=-dac_override" } else { "" };
    for file in matrix.user.script("cd ../whole; find * -type f | sort").stdout.lines() {
        for damage in damages(&matrix, file) {
            matrix.restore();
            matrix.inflict(file, damage);
            matrix.judge(&format!("{damage:?} of {file}"), without_rights);
        }
    }
    println!("{:?}", matrix.tally);
    assert!(matrix.tally["named"] > 100 && matrix.tally["right"] > 1000, "{:?}", matrix.tally);
}

#[test]
fn a_full_or_read_only_disk_gives_no_silent_wrong_answer() {
    if !host_has(&["full", "unshare"]) {
        return;
    }
    let mut matrix = Matrix::new();
    let fill = "mount -t tmpfs -o size=4m none ../state; cp -r ../whole/* ../state; yes 2>&- >../state/filler";
    for (case, prepare) in [
        ("a full disk", fill.to_owned()),
        (
            "a full disk and no reserve",
            format!("{fill}; rm ../state/ledger/reserve; yes 2>&- >>../state/filler"),
        ),
        ("a read-only disk", "mount --bind -o ro ../state ../state".to_owned()),
    ] {
        matrix.restore();
        matrix.judge(case, &format!("unshare -Urm bash -c '{prepare}; exec \"$@\"' -"));
    }
}
