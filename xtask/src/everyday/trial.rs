//! Runs one toolchain's job, and holds the sandboxed runs against the bare ones.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::index::{self, Index};
use crate::output;

const NOBODY: &str = "65534";
const WITH_A_HOSTS_FILE: &str = r#"mount --bind "$0" /etc/hosts && exec "$@""#;
const FORGET_THE_PROXY: &str =
    "unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY NODE_USE_ENV_PROXY";
/// This lists all that a sandboxed run must leave as it was.
const LIST_THE_HOME: &str = "cd; find . -printf '%p %s %T@\\n' | sort";

/// A directory that every user can read, with tollrun, the jobs and the index in it.
pub(super) struct Stage {
    pub(super) root: PathBuf,
    pub(super) tools: PathBuf,
    pub(super) index: Index,
    pub(super) tier: &'static str,
    /// This is `sudo`, or `env` for root.
    pub(super) as_root: &'static str,
}

pub(super) struct User {
    pub(super) name: &'static str,
    /// The user's own id, and its group's.
    ids: [String; 2],
}

/// One user's home, project and state for one job.
struct Desk<'a> {
    stage: &'a Stage,
    job: &'a str,
    user: &'a User,
    directory: PathBuf,
}

/// What a run has come to: its stdout, and the names at the project's top.
type Results = String;

impl User {
    /// Root, and an ordinary user.
    pub(super) fn both(is_root: bool) -> Result<[Self; 2]> {
        let root = if is_root { "env" } else { "sudo" };
        output(Command::new(root).arg("true")).context("this needs root, or sudo")?;
        let ordinary = if is_root { [NOBODY; 2].map(str::to_owned) } else { Self::this_one()?.ids };
        Ok([
            Self { name: "root", ids: ["0"; 2].map(str::to_owned) },
            Self { name: "an ordinary user", ids: ordinary },
        ])
    }

    fn this_one() -> Result<Self> {
        let id = |flag| output(Command::new("id").arg(flag)).map(|it| it.trim().to_owned());
        Ok(Self { name: "this user", ids: [id("-u")?, id("-g")?] })
    }
}

impl Stage {
    /// Fills the job's part of the index, and gives its toolchain's version.
    pub(super) fn publish(&self, job: &str) -> Result<String> {
        let user = User::this_one()?;
        let desk = Desk::new(self, job, &user)?;
        let version = desk.bare("version").with_context(|| format!("{job} is missing"))?;
        desk.bare("mkdir \"$SERVED\"; cd \"$SERVED\"; publish >&2; chmod -R a+rX .")?;
        Ok(version.trim().to_owned())
    }

    /// Fails with the first difference.
    pub(super) fn compare(&self, job: &str, user: &User) -> Result<()> {
        let traffic = &self.index.traffic;
        let twice = |desk: &Desk<'_>, run: &dyn Fn(&Desk<'_>, &str) -> Result<Results>| {
            traffic.is_down.store(false, SeqCst);
            let before = traffic.files_served.load(SeqCst);
            let first = run(desk, "first")?;
            ensure!(traffic.files_served.load(SeqCst) > before, "nothing was fetched");
            traffic.is_down.store(true, SeqCst);
            let again = run(desk, "again");
            traffic.is_down.store(false, SeqCst);
            Ok([first, again?])
        };
        let (outside, inside) = (Desk::new(self, job, user)?, Desk::new(self, job, user)?);
        outside.bare("prepare")?;
        let expected =
            twice(&outside, &|desk, step| desk.bare(&with_a_listing(step))).context("bare")?;
        inside.bare("prepare")?;
        let directly =
            |desk: &Desk<'_>, step: &str| desk.sandboxed(&format!("{FORGET_THE_PROXY}; {step}"));
        let seen =
            twice(&inside, &directly).context("in the sandbox, without the proxy's variables")?;
        ensure!(seen == expected, "bare it gave {expected:#?}, and in the sandbox {seen:#?}");

        // Most people have used the tool before, and so have caches of their own. This time the tool also gets
        // the proxy's variables.
        outside.bare("find . -mindepth 1 -delete; prepare")?;
        let seen = outside.sandboxed("first").context("in the sandbox, with the host's caches")?;
        ensure!(
            seen == expected[0],
            "bare it gave {:?}, and with the host's caches {seen:?}",
            expected[0]
        );
        Ok(())
    }

    /// Fails unless the index is out of reach once the policy has another name for its address in place of its own.
    pub(super) fn refuse(&self, job: &str, user: &User) -> Result<()> {
        let (desk, served) = (Desk::new(self, job, user)?, &self.index.traffic.files_served);
        desk.allow(index::OTHER_NAME)?;
        desk.bare("prepare")?;
        let before = served.load(SeqCst);
        let (results, completion) = desk.run(&format!("{FORGET_THE_PROXY}; first"))?;
        ensure!(
            results.is_err() && served.load(SeqCst) == before,
            "it reached a name that is not allowed"
        );
        let denials = &completion["denials"];
        let names_it =
            denials.as_array().into_iter().flatten().any(|it| it["target"] == index::NAME);
        ensure!(names_it, "no denial names {}: {denials:#}", index::NAME);
        Ok(())
    }
}

fn stdout_of(command: &mut Command) -> Result<String> {
    let Output { status, stdout, stderr } = command.output()?;
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(status.success(), "{status}\n{stdout}{stderr}");
    Ok(stdout)
}

fn with_a_listing(step: &str) -> String {
    format!("({step}); ls -A")
}

impl<'a> Desk<'a> {
    fn new(stage: &'a Stage, job: &'a str, user: &'a User) -> Result<Self> {
        let directory = tempfile::tempdir_in(&stage.root)?.keep();
        output(Command::new("chmod").arg("777").arg(&directory))?;
        let desk = Self { stage, job, user, directory };
        output(desk.command(&desk.directory).args(["mkdir", "home", "project"]))?;
        desk.allow(index::NAME)?;
        Ok(desk)
    }

    /// The address is listed too, since it is not a public one.
    fn allow(&self, name: &str) -> Result<()> {
        let (address, port) = (index::ADDRESS, self.stage.index.port);
        let policy = format!("network.allowed_domains = ['{name}:{port}', '{address}:{port}']\n");
        Ok(fs::write(self.directory.join("policy.toml"), policy)?)
    }

    /// The user's `env`, with nothing of the real environment, and with the stage's hosts file.
    fn command(&self, directory: &Path) -> Command {
        let (tools, home) = (self.stage.tools.display(), self.directory.join("home"));
        let (mut command, [user, group]) = (Command::new(self.stage.as_root), &self.user.ids);
        command
            .args(["unshare", "--mount", "sh", "-c", WITH_A_HOSTS_FILE])
            .arg(self.stage.root.join("hosts"));
        command.args(["setpriv", "--reuid", user, "--regid", group, "--clear-groups"]);
        command.args(["env", "-i", "LANG=C.UTF-8"]);
        command
            .arg(format!("PATH={tools}/rust/bin:/usr/local/bin:/usr/bin:/bin:{tools}/conda/bin"));
        command.arg(format!("HOME={}", home.display()));
        // Java takes the home directory from the list of users, and not from `HOME`.
        command.arg(format!("JAVA_TOOL_OPTIONS=-Duser.home={}", home.display()));
        command.current_dir(directory).stdin(Stdio::null());
        command
    }

    fn shell_text(&self, text: &str) -> String {
        let (Stage { root, tools, index, .. }, job) = (self.stage, self.job);
        let (root, tools, port) = (root.display(), tools.display(), index.port);
        let name = index::NAME;
        format!(
            "set -euo pipefail; NAME={name} HOST={name}:{port} INDEX=http://{name}:{port}/{job} \
             SERVED='{root}/index/{job}' TOOLS='{tools}' JOBS='{root}/everyday'; \
             . \"$JOBS/{job}.sh\"; {text}"
        )
    }

    fn bare(&self, text: &str) -> Result<String> {
        stdout_of(self.command(&self.directory.join("project")).args([
            "bash",
            "-c",
            &self.shell_text(text),
        ]))
    }

    /// Runs the step in the sandbox. Gives its results or its failure, and its completion.
    fn run(&self, step: &str) -> Result<(Result<Results>, Value)> {
        let mut run = self.command(&self.directory.join("project"));
        run.arg(format!("TOLLRUN_STATE_DIR={}/state", self.directory.display()));
        run.arg(self.stage.root.join("tollrun")).args([
            "run",
            "--sandbox",
            self.stage.tier,
            "--policy",
            "../policy.toml",
        ]);
        run.args([
            "--json-file",
            "../completion.json",
            "-c",
            &self.shell_text(&with_a_listing(step)),
        ]);
        let results = stdout_of(&mut run);
        let completion =
            self.bare("cat ../completion.json").with_context(|| format!("{results:?}"))?;
        Ok((results, serde_json::from_str(&completion)?))
    }

    /// Fails unless the step succeeds with no denial, sends no login, and leaves the home
    /// directory as it was.
    fn sandboxed(&self, step: &str) -> Result<Results> {
        let logins = &self.stage.index.traffic.logins;
        let before = (self.bare(LIST_THE_HOME)?, logins.load(SeqCst));
        let (results, completion) = self.run(step)?;
        let results = results?;
        let denials = &completion["denials"];
        ensure!(denials.as_array().is_some_and(Vec::is_empty), "`{step}` was denied {denials:#}");
        let notes = completion["diagnostics"].as_array().into_iter().flatten();
        notes.for_each(|note| eprintln!("  a note on `{step}`: {note}"));
        ensure!(logins.load(SeqCst) == before.1, "`{step}` sent the user's token");
        ensure!(self.bare(LIST_THE_HOME)? == before.0, "`{step}` changed the home directory");
        Ok(results)
    }
}

/// Its files may be another user's, and some tools make theirs read-only.
impl Drop for Desk<'_> {
    fn drop(&mut self) {
        let clear = "chmod -Rf u+rwX ./*; rm -rf ./*";
        drop(self.command(&self.directory).args(["sh", "-c", clear]).status());
    }
}
