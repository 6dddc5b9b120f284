//! The directory, variables and functions that one run leaves for the next.

use tollrun_tests::{eventually, host_has};

use super::Dev;
use crate::Ran;

#[test]
fn the_next_run_goes_on_where_the_last_one_ended() {
    for dev in Dev::in_each_tier() {
        dev.sh("mkdir sub; cd sub; export A=1; B=2; greet() { echo hello $A$B; }").prints("");
        let next = dev.sh("greet; printenv A");
        next.prints("hello 1\n1\n").notes_nothing();
        assert_eq!([next.text("session"), next.text("cwd")], ["dev", "sub"]);
        assert_eq!(next.text("sandbox"), dev.tier);
        let program = Ran::of(&mut dev.call(&["--", "sh", "-c", "echo $A ${PWD##*/}"]));
        assert_eq!(program.parts(), (0, "1 sub\n", ""));
        assert_eq!(dev.listed()["cwd"], "sub");
        dev.sandboxed_with(&["--sandbox", dev.tier], "echo [$A]").prints("[]\n");
    }
}

#[test]
fn temporary_files_last_as_long_as_the_session() {
    for dev in ["full", "landlock"].into_iter().filter_map(Dev::if_the_host_has) {
        dev.sh("echo kept >$TMPDIR/file").prints("");
        dev.sh("cat $TMPDIR/file").prints("kept\n");
        assert_eq!(dev.verb(&["session", "end", "dev"]).parts(), (0, "", ""));
        dev.sh("ls -A $TMPDIR | grep -x file; true").prints("").notes_nothing();
    }
}

#[test]
fn however_a_run_exits_its_state_is_kept_and_not_shown() {
    let endings = [
        ("exit 3", 3, ""),
        ("set -e; false; echo never", 1, ""),
        ("trap 'echo bye' EXIT; exit 4", 4, "bye\n"),
        ("trap - EXIT", 0, ""),
        ("exec <&- >&- 2>&-; for n in {3..255}; do eval \"exec $n>&-\"; done", 0, ""),
        ("set -u; PATH=/nowhere; unset PATH; exit 5", 5, ""),
    ];
    for dev in Dev::in_each_tier() {
        for (number, (ending, code, output)) in endings.iter().enumerate() {
            let ended = dev.sh(&format!("export N={number}; {ending}"));
            assert_eq!((&ended.0["exitCode"], ended.text("tail")), (&(*code).into(), *output));
            dev.sh("echo $N").prints(&format!("{number}\n"));
        }
    }
}

#[test]
fn odd_bytes_in_values_and_directories_come_back_whole() {
    for dev in Dev::in_each_tier() {
        let odd = r#"$'-a \'"$(b)`\\\n\xff\x01*\n'"#;
        dev.sh(&format!("export ODD={odd}; mkdir -- \"$ODD\"; cd -- \"$ODD\"")).prints("");
        dev.sh(&format!("[[ $ODD == {odd} && ${{PWD##*/}} == {odd} ]] && echo same"))
            .prints("same\n");
    }
}

#[test]
fn a_run_that_did_not_exit_by_itself_changes_nothing() {
    for dev in Dev::in_each_tier() {
        dev.sh("export A=before; mkdir sub").prints("");
        let change = "export A=after; cd sub; f() { :; }";
        let text = format!("{change}; trap 'exit 0' TERM; sleep 600 & wait");
        assert_eq!(dev.sh_with(&["--timeout", "300ms"], &text).text("outcome"), "timeout");
        assert_eq!(dev.sh(&format!("{change}; kill -KILL $$")).text("outcome"), "killed");
        dev.sh(&format!("{change}; exec true")).prints("").notes("are not kept");
        dev.sh("echo $A ${PWD##*/}; declare -F f || true").prints("before workspace\n");
    }
}

#[test]
fn state_past_its_limit_is_not_kept_and_a_note_says_so() {
    let dev = Dev::new("none");
    dev.sh("export A=small").prints("");
    dev.sh("export A=$(printf %0200000d 0)").prints("").notes("are not kept");
    dev.sh("echo $A").prints("small\n");
}

#[test]
fn a_calls_own_directory_and_variables_hold_for_that_run_alone() {
    for dev in Dev::in_each_tier() {
        dev.sh("mkdir one two; cd one; export A=kept").prints("");
        let own = ["--cwd", "two", "--env", "A=own", "--env", "B=own"];
        dev.sh_with(&own, "echo ${PWD##*/} $A $B; export C=new").prints("two own own\n");
        dev.sh("echo ${PWD##*/} $A [$B] $C").prints("one kept [] new\n");
    }
}

#[test]
fn a_directory_that_is_outside_or_gone_is_not_kept() {
    for dev in Dev::in_each_tier() {
        dev.sh("cd /usr; export A=1").prints("").notes("outside the workspace");
        dev.sh("echo ${PWD##*/} $A; mkdir sub; cd sub").prints("workspace 1\n").notes("the root");
        dev.outside("rmdir sub");
        dev.sh("echo ${PWD##*/}").prints("workspace\n").notes("is gone");
        dev.sh("true").notes_nothing();
    }
}

#[test]
fn of_runs_that_overlap_the_last_to_end_decides() {
    for dev in Dev::in_each_tier() {
        let slow = "export A=slow; touch began; until [ -e go ]; do sleep 0.01; done";
        let slow = dev.call(&["-c", slow]).spawn().unwrap();
        eventually(|| dev.0.path("workspace/began").exists());
        dev.sh("export A=quick").prints("");
        dev.0.write("workspace/go", "");
        assert_eq!(Ran::from(slow.wait_with_output().unwrap()).status, 0);
        dev.sh("echo $A").prints("slow\n");
    }
}

#[test]
fn an_id_that_is_sent_again_gives_its_completion_and_changes_nothing() {
    for dev in Dev::in_each_tier() {
        let step = || dev.sh_with(&["--id", "step"], "export N=$((N + 1)); mkdir -p d; cd d");
        let first = step();
        dev.sh("export N=10; cd ..").prints("");
        let again = step();
        assert_eq!(again.0["replayed"], true);
        assert_eq!(again.0["startedAt"], first.0["startedAt"]);
        dev.sh("echo $N ${PWD##*/}").prints("10 workspace\n");
    }
}

#[test]
fn a_virtual_environment_stays_active_until_it_is_deactivated() {
    if !host_has(&["python3"]) {
        return;
    }
    for dev in Dev::in_each_tier() {
        dev.sh("python3 -m venv --without-pip env && source env/bin/activate").prints("");
        dev.sh("command -v python3").prints("workspace/env/bin/python3\n");
        dev.sh("deactivate").prints("");
        dev.sh("echo [$VIRTUAL_ENV]; ! command -v python3 | grep workspace").prints("[]\n");
    }
}

#[test]
fn a_name_belongs_to_its_workspace() {
    let dev = Dev::new("none");
    dev.0.write("other/file", "");
    dev.sh("export A=first").prints("");
    dev.sh_with(&["--workspace", "../other"], "echo [$A]").prints("[]\n");
    let by_variable = Ran::of(dev.tollrun(&["-c", "echo $A"]).env("TOLLRUN_SESSION", "dev"));
    assert_eq!(by_variable.stdout, "first\n");
    assert_eq!(dev.sessions().len(), 2);
}

#[test]
fn a_run_that_changed_nothing_does_not_undo_those_that_ran_meanwhile() {
    let dev = Dev::new("none");
    for number in 1..=2 {
        let text = format!("until [ -e go{number} ]; do sleep 0.01; done");
        let slow = Ran::of(&mut dev.call(&["--detach", "-c", &text])).stdout;
        dev.sh(&format!("export A={number}; touch go{number}")).prints("");
        dev.wait(slow.trim()).prints("");
        dev.sh("echo $A").prints(&format!("{number}\n"));
    }
}

#[test]
fn a_command_inherits_its_own_callers_variables_and_none_of_the_first_callers() {
    let dev = Dev::new("none");
    Ran::of(dev.call(&["-c", "true"]).envs([("TZ", "first"), ("MY_TOKEN", "first")]));
    dev.policy("env.inherit = ['MY_*', 'TOLLRUN_LEDGER']");
    let mut second = dev.call(&["-c", "echo $MY_OWN [$TZ$MY_TOKEN${TOLLRUN_LEDGER+set}]"]);
    assert_eq!(Ran::of(second.env("MY_OWN", "second")).stdout, "second []\n");
}

#[test]
fn a_user_in_a_subdirectory_is_told_of_the_session_above() {
    let dev = Dev::new("none");
    dev.sh("mkdir sub").prints("");
    let ended = dev.verb(&["session", "end", "dev", "--workspace", "sub"]);
    assert!(ended.status == 125 && ended.stderr.contains("end it from there"), "{ended:?}");
    dev.sh_with(&["--workspace", "sub"], "true").notes("this is a new one");
}
