//! Real shells, one process for each text.
#![cfg(test)]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tollrun_shell::{MAX_BYTES, NotKept, Script, ShellState, Variables};

const BASH: &str = "/bin/bash";
const SH: &str = "/bin/sh";

struct Shell {
    program: &'static str,
    state: ShellState,
    not_kept: Option<NotKept>,
    root: PathBuf,
    scratch: tempfile::TempDir,
}

impl Shell {
    fn new(program: &'static str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("root");
        fs::create_dir_all(root.join("a/b")).unwrap();
        std::os::unix::fs::symlink("a/b", root.join("link")).unwrap();
        Self { program, state: ShellState::default(), not_kept: None, root, scratch }
    }

    fn base(&self) -> Variables {
        let fixed =
            [("PATH", "/usr/bin:/bin"), ("GIVEN", "given")].map(|(a, b)| (a.into(), b.into()));
        fixed.into_iter().chain([("HOME".into(), self.root.clone().into())]).collect()
    }

    /// Gives the status, and both streams with the root left out.
    fn run(&mut self, text: &str) -> (i32, String) {
        self.run_with(Variables::new(), text)
    }

    fn run_with(&mut self, temporary: Variables, text: &str) -> (i32, String) {
        let (program, file) = (Path::new(self.program), self.scratch.path().join("state"));
        let script = Script::new(program, self.state.clone(), self.base(), temporary).unwrap();
        let content = script.content(text);
        fs::write(&file, &content).unwrap();
        let mut command = Command::new(program);
        command.args(script.arguments()).env_clear().envs(script.variables(&file, text));
        let ran = self.output(command.current_dir(self.state.directory().unwrap_or(&self.root)));
        let state = script.read_state(&fs::read(&file).unwrap()[content.len()..]);
        self.not_kept = state.map(|state| self.state = state).err();
        ran
    }

    /// The same text in a shell that keeps nothing.
    fn run_plainly(&self, text: &str) -> (i32, String) {
        let mut command = Command::new(self.program);
        self.output(
            command.args(["-c", text]).env_clear().envs(self.base()).current_dir(&self.root),
        )
    }

    fn output(&self, command: &mut Command) -> (i32, String) {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let text = [output.stdout, output.stderr].concat().escape_ascii().to_string();
        let text = text.replace(self.root.to_str().unwrap(), "").replace(r"\n", "\n");
        (output.status.code().unwrap(), text)
    }
}

#[test]
fn state_survives_every_way_in_which_text_ends_and_the_text_behaves_as_it_would_alone() {
    let anywhere = [
        "",
        "exit 3",
        "set -e; false; echo never",
        "set -eu; echo ok",
        "trap 'echo bye $?' EXIT; exit 4",
        "trap 'echo bye $?' 0; false",
        "trap 'echo bye $?' exit; exit 2",
        "set -e; trap 'echo bye $?; exit 9' EXIT INT; false",
        "trap - EXIT; exit 5",
        "trap '' EXIT; exit 5",
        "trap EXIT; exit 5",
        "f() { trap 'echo bye' EXIT; exit 6; }; f",
        "(trap 'echo inner' EXIT; cd ..; export A=wrong; exit 1); exit 2",
        "exec 0<&- 1>&- 2>&- 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-; exit 1",
        "set -C; IFS=abcdex; umask 777; exit 0",
        "set -a; B=1; env | grep -v ^_= | sort",
        "cat <<END\nnot closed",
        "echo 'it''s' \\",
    ];
    let in_bash = [
        "builtin trap 'echo bye' EXIT",
        "trap 'echo bye' EXIT; trap 'echo int' INT; trap -p; trap -p EXIT; exit 1",
        "trap 'echo int' INT; trap; exit 1",
        "trap 'echo a' EXIT; old=$(trap -p EXIT); trap 'echo b' EXIT; eval \"$old\"; exit 1",
        "f() { trap 'echo returned; trap - RETURN' RETURN; echo in; }; f; f; exit",
        "trap 'echo err' ERR; false; trap - ERR; false",
        "trap 'echo err' ERR; false",
        "for fd in {3..255}; do eval \"exec $fd>&-\"; done; exit 1",
        "printf() { echo no; }; pwd() { echo no; }; declare() { echo no; }; eval() { :; }; exit 2",
        "set -o posix; exit 2",
        "declare -F; compgen -A function; alias",
        "nosuchprogram",
        "echo $0 $# $-; shopt extglob",
    ];
    let cases = anywhere.iter().flat_map(|end| [(BASH, end), (SH, end)]);
    for (program, end) in cases.chain(in_bash.iter().map(|end| (BASH, end))) {
        let (mut shell, text) = (Shell::new(program), format!("cd a; export A=1; {end}"));
        assert_eq!(shell.run(&text), shell.run_plainly(&text), "{program}: {end}");
        assert_eq!(shell.not_kept, None, "{program}: {end}");
        assert_eq!(shell.run("echo $PWD $A"), (0, "/a 1\n".into()), "{program}: {end}");
    }
}

#[test]
fn an_exit_in_a_function_keeps_only_the_global_values() {
    let mut shell = Shell::new("/bin/bash");
    shell.run("export A=global; f() { local -x A=local B=local; exit 1; }; C=once GIVEN=once f");
    assert_eq!(shell.run("echo $A $GIVEN ${B-unset} ${C-unset}").1, "global given unset unset\n");
}

#[test]
fn names_that_only_resemble_the_shells_own_are_kept() {
    let mut shell = Shell::new("/bin/bash");
    shell.run("export EPOCHS=1 COMP_LEVEL=2 BASHFUL=3 LINES=4 COLUMNS='a[$(echo)]'");
    assert_eq!(shell.run("printenv EPOCHS COMP_LEVEL BASHFUL LINES COLUMNS").1, "1\n2\n3\n4\n");
}

#[test]
fn a_function_that_cannot_be_imported_costs_no_other() {
    let mut shell = Shell::new("/bin/bash");
    shell.run("a() { echo a; } >&2; function time { :; }; z() { echo z; }");
    assert_eq!(shell.run("z; a"), (0, "z\na\n".to_owned()));
}

#[test]
fn a_trace_shows_only_the_text() {
    for text in [
        "set -x; cd a",
        "set -x; trap 'echo bye' EXIT; cd a; exit",
        "BASH_XTRACEFD=1; set -x; cd a",
    ] {
        let mut shell = Shell::new(BASH);
        // The text is evaluated, which a trace marks with one more `+`.
        let traced = shell.run(text).1.replace("++", "+");
        assert_eq!(traced, shell.run_plainly(text).1);
        assert_eq!(shell.state.directory(), Some(&*shell.root.join("a")));
    }
}

#[test]
fn every_byte_survives_in_a_value_and_in_the_name_of_a_directory() {
    let octal =
        |bytes: &[u8]| bytes.iter().map(|it| format!("\\{it:03o}")).collect::<Vec<_>>().concat();
    let value: Vec<u8> = (1..=255).chain(*b"\n\n").collect();
    let name: Vec<u8> = value.iter().copied().filter(|&byte| byte != b'/' && byte < 250).collect();
    for (program, locale) in [(BASH, "C"), (BASH, "C.UTF-8"), (SH, "C")] {
        let mut shell = Shell::new(program);
        let (value_text, name_text) = (octal(&value), octal(&name));
        let text = format!(
            "export LC_ALL={locale}; v=$(printf '{value_text}.'); n=$(printf '{name_text}.')
            export V=\"${{v%.}}\" W='\"$`\\é'; mkdir \"${{n%.}}\"; cd \"${{n%.}}\""
        );
        assert_eq!(shell.run(&text), (0, String::new()));
        assert_eq!(shell.run("true"), (0, String::new()));
        assert_eq!(shell.state.directory(), Some(&*shell.root.join(OsStr::from_bytes(&name))));
        let mut variables = Variables::new();
        shell.state.apply_to(&mut variables);
        assert_eq!(variables[OsStr::new("V")].as_bytes(), value);
        assert_eq!(variables[OsStr::new("W")], "\"$`\\é");
    }
}

#[test]
fn only_changes_are_kept_and_a_temporary_variable_only_if_the_text_changed_it() {
    let mut shell = Shell::new(BASH);
    shell.run("export A=kept B=kept; _private=1; plain=1; declare -ax list=(1 '\"'); unset GIVEN");
    let temporary = ["A", "B", "C"].map(|name| (name.into(), "temporary".into()));
    assert_eq!(shell.run_with(temporary.into(), "echo $A $C; B=new").1, "temporary temporary\n");
    let kept: Vec<String> = shell.state.variables().map(|it| format!("{it:?}")).collect();
    let expected =
        r#"("A", Some("kept")) ("B", Some("new")) ("GIVEN", None) ("_private", Some("1"))"#;
    assert_eq!(kept.join(" "), expected);
    assert_eq!(shell.run("echo $_private ${GIVEN-unset}; printenv _private").1, "1 unset\n");
}

#[test]
fn a_state_that_is_too_large_or_missing_is_not_kept() {
    let fill = "v=$(head -c 100000 /dev/zero | tr '\\0' x)";
    for (text, why) in [
        (format!("{fill}; export BIG=$v$v"), NotKept::OneTooLarge("BIG".into())),
        (format!("{fill}; for n in {{1..11}}; do export V$n=$v; done"), NotKept::TooLarge),
        ("exec true".to_owned(), NotKept::Missing),
        ("ulimit -f 0".to_owned(), NotKept::Missing),
        ("echo junk >>$__tollrun_path; exec true".to_owned(), NotKept::Unreadable),
    ] {
        let mut shell = Shell::new(BASH);
        assert_eq!((shell.run(&text), shell.not_kept), ((0, String::new()), Some(why)), "{text}");
    }
    let mut shell = Shell::new(BASH);
    shell.run(&format!("{fill}; for n in {{1..{}}}; do export V$n=$v; done", MAX_BYTES / 100_000));
    assert_eq!(shell.run("printenv V10 | wc -c").1, "100001\n");
}

#[test]
fn a_forged_record_runs_nothing_in_the_next_shell() {
    let variables = r#"declare -x OPTIND="a[$(touch ~/ran)]"
declare -x RANDOM="a[$(touch ~/ran)]"
declare -x BASH_ENV="$(touch ~/ran)"
declare -x SHELLOPTS="xtrace"
declare -x PS4="$(touch ~/ran)"
declare -x A;touch ~/ran;B="1"
declare -x Q="'; touch ~/ran; '"
declare -x __tollrun_save="touch ~/ran"
declare -- _a[$(touch ~/ran)]="1"
"#;
    let names = ["builtin", "trap", "export", "eval", "unset", "shopt", ".", ":", "$(touch)", "f"];
    let declared = names.map(|name| format!("declare -f {name}\n")).concat();
    let defined = names.map(|name| format!("{name} () \n{{ \ntouch ~/ran\n}}\n")).concat();
    let record = format!("/\0/\n\0{variables}\0{declared}\0{defined}touch ~/ran\n\0end");

    let mut shell = Shell::new(BASH);
    let script = Script::new(Path::new(BASH), ShellState::default(), shell.base(), [].into());
    shell.state = script.unwrap().read_state(record.as_bytes()).unwrap();
    assert!(shell.run("trap true EXIT; echo $Q").1.starts_with(r"\'; touch"));
    assert!(!shell.root.join("ran").exists());
}

fn step() -> impl Strategy<Value = String> {
    let fixed = [
        "cd a",
        "cd b",
        "cd ..",
        "cd ~/link",
        "cd -P .",
        "cd",
        "cd -",
        "unset GIVEN",
        "export GIVEN=given",
        "export PATH=$PWD:$PATH",
        "unset -f f",
        "export -f f",
        "export -fn f",
        "g",
        "unset A",
        "f() { export A=$A.f; }",
        "g() { f; cd ~/a; }",
        "a-b() ( echo \"$1\" ) 2>&1",
        "h() { cat <<END\n}\ng () \nEND\n}",
        "k() { inner() { export B=inner; }; inner; }",
        "k",
        "(cd /; export A=subshell)",
        "A=prefix true",
    ];
    let name = prop::sample::select(&["B", "C", "lower", "_hidden"][..]);
    prop_oneof![
        4 => prop::sample::select(fixed.to_vec()).prop_map(str::to_owned),
        2 => (name.clone(), "[ -~\n\té]{0,12}")
            .prop_map(|(name, value)| format!("export {name}='{}'", value.replace('\'', r"'\''"))),
        1 => name.prop_map(|name| format!("unset {name}")),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_sequence_of_shells_ends_as_one_bash_would(steps in prop::collection::vec(step(), 1..20)) {
        let report = "pwd; pwd -P; env -0 | grep -zv '^_=\\|^BASH_FUNC' | sort -z; declare -f";
        let mut shell = Shell::new(BASH);
        for step in &steps {
            shell.run(step);
            prop_assert_eq!(&shell.not_kept, &None);
        }
        let whole = format!("{{\n{}\n}} >/dev/null 2>&1; {report}", steps.join("\n"));
        prop_assert_eq!(shell.run(report), shell.run_plainly(&whole));
    }

    #[test]
    fn no_record_causes_a_panic(fields in prop::collection::vec(
        r#"(declare -[xf-] |[a-c]=|[a-c] \(\) \n|\{|\}|\n|"|\$'|'|\\|\\[0-9]{1,3}|é){0,12}"#, 5
    )) {
        let script = Script::new(Path::new(BASH), ShellState::default(), [].into(), [].into());
        let read = script.unwrap().read_state((fields.join("\0") + "\0end").as_bytes());
        prop_assert!(matches!(read, Ok(_) | Err(NotKept::Unreadable)));
    }
}
