//! Which changes to git's configuration are harmless.
#![cfg(test)]

use std::fmt::Write;

use tollrun_settings::{GitFile, RefusedChange, check_git_change, new_git_urls};

/// Takes one `key=value` a line, with ⏎ for a line feed in a value.
fn file(settings: &str) -> Vec<u8> {
    let mut text = String::new();
    for (key, value) in settings.lines().filter_map(|line| line.trim().split_once('=')) {
        let (header, name) = key.rsplit_once('.').unwrap();
        let header =
            header.split_once('.').map_or(header.to_owned(), |(a, b)| format!("{a} \"{b}\""));
        writeln!(text, "[{header}]\n{name} = \"{}\"", value.replace('⏎', "\\n")).unwrap();
    }
    text.into()
}

fn refused_key(old: &str, new: &str) -> Option<String> {
    match check_git_change(GitFile::Repository, &file(old), &file(new)) {
        Ok(_) => None,
        Err(RefusedChange::Key(key)) => Some(key),
        Err(other) => panic!("{other}"),
    }
}

const ORIGIN: &str = "remote.origin.url=https://example.com/a\n";

#[test]
fn everyday_keys_can_be_set_and_removed() {
    let settings = "user.Name=Me
        branch.a/b.remote=origin
        branch.a.remote=.
        branch.a.pushRemote=git@example.com:a/b.git
        branch.a.description=one⏎two
        branch.sort=-committerdate
        remote.up.url=ssh://git@[::1]:22/a
        remote.up.url=../a b:c
        remote.up.url=file:///a
        remote.up.tagOpt=--no-tags
        submodule.a/b.url=../b
        submodule.a.update=checkout
        filter.lfs.process=git-lfs filter-process
        lfs.https://example.com/a.git/info/lfs.access=basic
        core.fsmonitor=false";
    for setting in settings.lines() {
        let with_it = format!("{ORIGIN}{setting}");
        assert_eq!(refused_key(ORIGIN, &with_it), None);
        assert_eq!(refused_key(&with_it, ORIGIN).is_some(), setting.contains("submodule."));
    }
}

/// These are all the keys in git-config(1) that name a program or another configuration, with others that
/// lead git elsewhere.
const DANGEROUS: &str = "alias.a branch.a.mergeoptions browser.a.cmd browser.a.path core.alternaterefscommand
    core.askpass core.attributesfile core.editor core.fsmonitor core.gitproxy core.hookspath core.pager
    core.sshcommand core.worktree credential.helper credential.a.helper diff.external diff.a.command
    diff.a.textconv diff.guitool diff.tool difftool.a.cmd difftool.a.path filter.a.clean filter.a.process
    filter.a.smudge filter.lfs.clean gc.recentobjectshook gpg.program gpg.a.program gpg.ssh.defaultkeycommand
    guitool.a.cmd help.browser hook.a.command http.proxy http.sslverify imap.tunnel include.path
    includeif.a.path init.templatedir instaweb.browser instaweb.httpd interactive.difffilter
    lfs.customtransfer.a.path lfs.url man.viewer man.a.cmd man.a.path merge.a.driver merge.tool
    mergetool.a.cmd mergetool.a.path pager.a protocol.allow protocol.ext.allow pull.octopus pull.twohead
    rebase.instructionformat remote.a.mirror remote.a.promisor remote.a.proxy remote.a.push
    remote.a.receivepack remote.a.uploadpack remote.a.vcs safe.directory sendemail.cccmd
    sendemail.smtpserver sendemail.tocmd sequence.editor submodule.a.update tar.a.command trailer.a.cmd
    trailer.a.command uploadpack.packobjectshook url.a.insteadof url.a.pushinsteadof web.browser";

#[test]
fn no_key_that_runs_code_can_be_set() {
    for key in DANGEROUS.split_whitespace() {
        assert_eq!(refused_key("", &format!("{key}=!x")).as_deref(), Some(key));
    }
}

#[test]
fn a_harmless_key_cannot_have_a_value_that_runs_code() {
    let settings = "remote.a.url=ext::sh -c x
        remote.a.pushurl=helper://a
        remote.a.url=::x
        remote.a.url=--upload-pack=x
        remote.a.url=ssh://-oProxyCommand/a
        remote.a.url=ssh://%2doProxyCommand/a
        remote.a.url=a@-oProxyCommand:a
        remote.a.url=ssh://`x`.example.com/a
        remote.a.url=https://a⏎host
        remote.-a.url=https://a
        remote.a.tagopt=--upload-pack=x
        branch.a.remote=directory
        branch.a.remote=ext::x
        branch.a.merge=--upload-pack=x
        submodule.../../a.url=https://a
        submodule.a.path=../a
        core.bare=true";
    for setting in settings.lines() {
        assert!(refused_key("", setting).is_some(), "{setting}");
    }
}

#[test]
fn the_users_own_dangerous_keys_stay_as_they_are_or_move_with_their_section() {
    let (one, two) = ("core.hookspath=one\n", "core.hookspath=two\n");
    assert_eq!(refused_key(one, &format!("user.name=Me\n{one}")), None);
    for changed in [one.to_owned(), format!("{two}{one}"), format!("{one}{two}{one}")] {
        assert_eq!(refused_key(&format!("{one}{two}"), &changed).unwrap(), "core.hookspath");
    }
    let options = "branch.a.mergeoptions=-s ours";
    assert_eq!(refused_key(options, "branch.b.mergeoptions=-s ours"), None);
    assert_eq!(refused_key(options, ""), None);
    assert!(refused_key(options, "branch.a.mergeoptions=-s x").is_some());
    assert!(refused_key(options, "branch.-b.mergeoptions=-s ours").is_some());
}

#[test]
fn the_caller_is_told_of_new_places() {
    let new = file("remote.origin.url=/a\nremote.b.url=https://b\ncore.worktree=../w");
    let change = check_git_change(GitFile::Submodule, &file(ORIGIN), &new).unwrap();
    let urls = change.urls.iter().map(|it| (&*it.remote, it.is_local, it.replaces));
    assert_eq!(urls.collect::<Vec<_>>(), [("origin", true, true), ("b", false, false)]);
    assert_eq!(change.work_tree.unwrap(), b"../w");
    assert!(check_git_change(GitFile::Gitmodules, b"", &file(ORIGIN)).is_err());
}

#[test]
fn a_remotes_own_keys_cannot_pass_to_another() {
    let (old, new) = ("remote.backup.mirror=true\n", "remote.origin.mirror=true\n");
    for changed in [new.to_owned(), format!("{old}{new}")] {
        assert_eq!(refused_key(old, &changed).unwrap(), "remote.origin.mirror");
    }
}

#[test]
fn what_leads_to_a_submodules_files_has_to_stay() {
    assert_eq!(refused_key("submodule.a.url=../a", "").unwrap(), "submodule.a.url");
    for new in ["", "core.worktree=../b", "core.worktree=../a\ncore.worktree=../b"] {
        let change = check_git_change(GitFile::Submodule, &file("core.worktree=../a"), &file(new));
        assert_eq!(change, Err(RefusedChange::Key("core.worktree".into())));
    }
}

#[test]
fn a_branch_whose_remote_is_gone_leads_to_a_path() {
    let branch = "branch.a.pushremote=origin";
    let urls = new_git_urls(&file(&format!("{ORIGIN}{branch}")), &file(branch)).unwrap();
    assert_eq!(
        urls.iter().map(|it| (&*it.remote, &*it.url, it.is_local)).collect::<Vec<_>>(),
        [("branch.a.pushremote", "origin", true)]
    );
}
