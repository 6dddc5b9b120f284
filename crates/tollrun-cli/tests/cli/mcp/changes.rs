//! `list_changes` and `undo_command`.

use serde_json::json;
use tollrun_tests::host_has;

use crate::User;

#[test]
fn a_model_notices_a_mistake_looks_at_it_and_takes_it_back() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.0.write("workspace/notes", "mine\n");
    let mut client = user.mcp(&["--session"]);
    let (text, _) =
        client.run(json!({"command": "rm notes; mkdir out; touch out/{1..300}", "id": "x"}));
    assert!(
        text.contains("\nChanges: 300 created, 1 deleted (notes, out/1, out/10, …)\n"),
        "{text}"
    );

    let (text, listed) = client.call("list_changes", json!({"id": "x"}));
    assert_eq!(
        (&listed["changes"][0], &listed["more"]),
        (&json!({"path": "notes", "change": "deleted"}), &json!(101))
    );
    assert!(text.contains("101 more"), "{text}");
    let (diff, _) = client.call("list_changes", json!({"id": "x", "diff": true, "path": "notes"}));
    assert!(
        diff.starts_with("diff --git a/notes b/notes\n") && diff.ends_with("\n-mine\n"),
        "{diff}"
    );

    client.run(json!({"command": "echo later >out/1"}));
    let (text, refused) = client.call("undo_command", json!({"id": "x"}));
    assert!(refused["outcome"] == "denied" && text.contains("\"out/1\""), "{text}");
    let (text, _) =
        client.call("undo_command", json!({"id": "x", "paths": ["notes"], "dry_run": true}));
    assert!(text.ends_with("created notes\n") && user.file("notes").is_empty(), "{text}");
    let (_, undone) = client.call("undo_command", json!({"id": "x", "force": true}));
    assert_eq!((&undone["changes"]["deleted"], user.file("notes")), (&json!(300), "mine\n".into()));
}

#[test]
fn a_dry_run_tells_a_model_of_changes_in_git() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    let mut client = user.mcp(&[]);
    client.run(json!({"command": "git init -q", "id": "x"}));
    let (text, _) = client.call("undo_command", json!({"id": "x", "dry_run": true}));
    assert!(text.ends_with(".git would be restored too\n"), "{text}");
}

#[test]
fn another_workspaces_run_cannot_be_undone() {
    let user = User::default();
    user.run(&["--id", "x", "--workspace", "../home", "--", "true"]);
    let (text, _) = user.unconfined_mcp(&[]).call("undo_command", json!({"id": "x"}));
    assert!(text.contains("no run has the id"), "{text}");
}
