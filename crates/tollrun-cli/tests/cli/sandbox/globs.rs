//! What a policy's globs find, and what the search may cost.

use std::fmt::Write;

use tollrun_tests::{eventually, host_has};

use crate::User;

#[test]
fn a_glob_that_restricts_goes_through_linked_directories() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    for file in ["elsewhere/deep/a.pem", "elsewhere/b.key", "elsewhere/x.key", "beside.pem"] {
        user.0.write(file, "content");
    }
    user.outside("ln -s ../elsewhere linked; ln -s . loop; ln -s .. up; ln -s /proc kernel");
    user.policy("filesystem.deny_read = ['**.pem', '*/[^x].key']");
    for (text, file) in [("cat linked/deep/a.pem", "deep/a.pem"), ("cat linked/b.key", "b.key")] {
        user.sandboxed(text).fails_with(&[&format!("read elsewhere/{file} deny_read")]);
    }
    user.sandboxed("cat linked/x.key ../beside.pem").prints("contentcontent");
}

#[test]
fn any_number_of_globs_lists_each_directory_once() {
    if !host_has(&["full", "strace"]) {
        return;
    }
    let user = User::default();
    user.outside("mkdir -p a/counted; touch a/counted/secret.7");
    let globs = |range: std::ops::Range<u32>| {
        range.map(|n| format!("'**/*.{n}',")).collect::<Vec<_>>().concat()
    };
    user.policy(&format!(
        "[filesystem]\ndeny_read = [{}]\ndeny_write = [{}]",
        globs(0..25),
        globs(25..50)
    ));
    let text = "strace -f -o ../calls -e trace=%file $TOLLRUN run -c 'cat a/counted/*' 2>&1
        grep -c 'workspace/a/counted\", O_RDONLY' ../calls";
    let printed = user.outside(text);
    assert!(printed.contains("denied: read") && printed.ends_with("\n1\n"), "{printed}");
}

#[test]
fn a_long_search_can_be_cancelled() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.outside("mkdir many; cd many; touch $(seq 5000)");
    // They take more comparisons than are allowed, so only a cancel ends the run without a refusal.
    let mut globs = String::new();
    (0..30_000).for_each(|n| write!(globs, "'**/*x{n}*',").unwrap());
    user.policy(&format!("filesystem.deny_read = [{globs}]"));
    let host = user.confined(&["--json", "--id", "x", "--", "true"]).spawn().unwrap();
    eventually(|| user.verb(&["show", "x", "--json"]).stdout.contains("artifactRef"));
    user.outside(&format!("kill {}", host.id()));
    let done = user.done(&host.wait_with_output().unwrap().into());
    assert_eq!((done.text("outcome"), &done.0["spawned"]), ("cancelled", &false.into()));
}
