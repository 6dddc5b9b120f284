//! A skipped tree has no copy, but an undo moves it back if it was only renamed.

use crate::User;

#[test]
fn skipped_trees_move_back_with_their_project() {
    let user = User::default();
    user.outside(
        "mkdir -p app/{node_modules/a,.venv}; touch app/{main,node_modules/a/b,.venv/pyvenv.cfg}",
    );
    let first = user.snapshot();
    let done = user.sandboxed("mv app web; mv web site");
    let notes = user.verb(&["undo", done.text("id"), "--dry-run"]).stderr;
    assert!(notes.starts_with("tollrun: skipped trees that would move back: 2\n"), "{notes}");
    let second = user.snapshot();
    let undone = user.undo(&[done.text("id")]);
    assert_eq!(user.snapshot(), first);
    user.undo(&[undone.text("id")]);
    assert_eq!(user.snapshot(), second);
}

#[test]
fn a_tree_moves_back_from_the_place_of_a_file() {
    for text in [
        "rm web; mv app web",
        "mv app swap; mv web app; mv swap web",
        "rm web; mv app/node_modules web",
        "rm web; mv app/lib/node_modules web",
        "mv app/node_modules other; echo new >app/node_modules",
        "mv app/node_modules other; ln -s ../other app/node_modules",
    ] {
        let user = User::default();
        user.outside("mkdir -p app/{node_modules/a,lib/node_modules}; echo old | tee web app/{main,node_modules/a/b}");
        let first = user.snapshot();
        let mut id = user.sandboxed(text).text("id").to_owned();
        let second = user.snapshot();
        for expected in [&first, &second, &first] {
            let undone = user.undo(&[&id]);
            assert_eq!(&user.snapshot(), expected, "{text}");
            // This is how an interrupted undo is finished.
            assert_eq!(user.undo(&[&id]).0.get("changes"), None, "{text}");
            id = undone.text("id").to_owned();
        }
    }
}

#[test]
fn a_tree_in_the_place_of_a_directory_stays_and_takes_none_of_its_files_away() {
    let user = User::default();
    user.outside("mkdir -p node_modules/a old; echo kept >old/file");
    user.sandboxed_with(&["--id", "x"], "rm -r old; mv node_modules old");
    user.undo(&["x"]).notes(r#"is not put back: "node_modules", "old""#);
    assert_eq!(user.outside("ls old; cat old/file"), "a\nfile\nkept\n");
}

#[test]
fn a_tree_whose_directory_has_gone_since_moves_back_only_by_force() {
    let user = User::default();
    user.outside("mkdir -p app/node_modules/a");
    let first = user.snapshot();
    user.sandboxed_with(&["--id", "x"], "mv app/node_modules aside");
    user.outside("rmdir app");
    user.undo_is_refused(&["x"], r#"Changed since the run: "app""#);
    user.undo(&["x", "--force"]);
    assert!(user.snapshot().keys().eq(first.keys()));
}

#[test]
fn a_tree_moves_back_though_it_is_read_only_and_shares_a_file() {
    let user = User::default();
    user.outside("mkdir -p app/node_modules; cd app; echo old >lib; ln lib node_modules; chmod 555 node_modules");
    let first = user.snapshot();
    user.sandboxed_with(&["--id", "x"], "mv app web");
    user.undo(&["x"]);
    assert_eq!(user.snapshot(), first);
    assert_eq!(user.outside("stat -c %h app/lib; chmod 755 app/node_modules"), "2\n");
}

#[test]
fn an_undo_names_each_tree_that_it_leaves_changed() {
    let (kept, lost) = (r#"inside it: "node_modules""#, r#"not put back: "node_modules""#);
    for (text, note) in [
        ("mv node_modules x; rm x/a", kept),
        ("mv node_modules x; ln -s x node_modules; rm node_modules/a", kept),
        ("rm -r node_modules; mv other/node_modules .", lost),
        ("mv node_modules x; mv x node_modules; rm -r node_modules", lost),
    ] {
        let user = User::default();
        user.outside("mkdir -p node_modules other/node_modules; touch node_modules/a");
        user.sandboxed_with(&["--id", "x"], text);
        user.undo(&["x"]).notes(note);
    }
}
