//! Files whose inode number and time of birth do not say which file they are.

use tollrun_tests::host_has;

use crate::User;

/// Without `statx` no file has a time of birth, and ext4 gives a new file the number that was freed last.
fn run_without_births(user: &User, id: &str, text: &str) {
    let without_statx = "strace -f -o /dev/null -e trace=statx -e inject=statx:error=ENOSYS";
    user.outside(&format!("{without_statx} $TOLLRUN run --id {id} -c '{text}'"));
}

#[test]
fn a_new_file_is_not_taken_for_the_deleted_one_whose_number_it_has() {
    if !host_has(&["full", "strace"]) {
        return;
    }
    let user = User::default();
    user.outside("echo old >a; touch -d @1 a");
    run_without_births(&user, "kept", "rm a; echo new >a; touch -d @1 a");
    assert_eq!(user.changes("kept"), ["modified a"]);
    user.undo(&["kept"]);
    assert_eq!(user.file("a"), "old\n");
}

#[test]
fn nor_is_its_content_taken_for_that_of_one_which_was_not_kept() {
    if !host_has(&["full", "strace"]) {
        return;
    }
    for (text, expected) in [
        ("seq 1000 | tr 1 x >a; touch -d @1 a", &["modified a"][..]),
        ("seq 1000 | tr 1 x >c; touch -d @1 c", &["deleted a", "created c"]),
        ("echo new >b; mv b c; echo more >>c", &["deleted a", "created c"]),
    ] {
        let user = User::default();
        user.policy("changes.keep = '1kB'");
        user.outside("seq 1000 >a; touch -d @1 a");
        run_without_births(&user, "x", &format!("rm a; {text}"));
        assert_eq!(user.changes("x"), expected, "{text}");
        assert_eq!(user.records()[0]["changes"]["undoable"], false, "{text}");
    }
}

/// A container's files are in an overlay, which copies a file when it is first changed.
#[test]
fn a_file_in_an_overlay_stays_the_same_file() {
    if !host_has(&["full", "unshare"]) {
        return;
    }
    let user = User::default();
    let printed = user.outside(
        "mkdir lower upper work merged; echo a >lower/a; echo b >lower/b; sleep 0.02
         unshare -Urm sh -ec '
            mount -t overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work none merged
            cd merged
            $TOLLRUN run --id x -c \"chmod 600 a; echo more >>a; mv b c\"
            $TOLLRUN undo x >/dev/null
            grep . *'
         chmod -R u+rwx work",
    );
    assert_eq!(printed, "a:a\nb:b\n");
}
