//! Does a small real job with each everyday toolchain, bare and in the default sandbox, and compares the two.
//!
//! A job is a file in `xtask/everyday`. Its functions are:
//!
//! | function | what it does |
//! |---|---|
//! | `version` | Prints the toolchain's version. |
//! | `publish` | Fills the index, which is its working directory. |
//! | `prepare` | Writes the project, and the user's settings with a token in them. |
//! | `first` | Fetches, builds and tests. It prints only its results to stdout. |
//! | `again` | Does the same from the cache, while the index is down. |

mod index;
mod toolchains;
mod trial;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

use index::Index;
use toolchains::Toolchain;
use trial::{Stage, User};

/// These also have to fail on a name that is not allowed.
const TRIED_WITH_ANOTHER_NAME: [&str; 5] = ["git", "go", "yarn", "maven", "gradle"];

/// The arguments are `--quick`, or the names of jobs, and `--landlock` for that tier. With `TOLLRUN_EVERYDAY_TOOLS`, the toolchains are
/// kept in that directory for the next time.
pub(crate) fn run(arguments: impl Iterator<Item = String>) -> Result<()> {
    let (flags, names): (Vec<String>, Vec<String>) = arguments.partition(|it| it == "--landlock");
    let (tier, chosen) = (if flags.is_empty() { "full" } else { "landlock" }, choose(&names)?);
    crate::cargo("build --locked --package tollrun-cli")?;
    // The other user may not be able to read the checkout.
    let scratch = tempfile::Builder::new().prefix("tollrun-everyday-").tempdir_in("/var/tmp")?;
    let tools =
        env::var_os("TOLLRUN_EVERYDAY_TOOLS").map_or(scratch.path().join("tools"), PathBuf::from);
    let is_root = crate::debian::is_root()?;
    fs::create_dir_all(&tools)?;
    toolchains::install(&chosen, &tools)?;
    let stage = set_the_stage(scratch.path(), tools, tier)?;

    let (mut table, mut failures) = (String::new(), 0);
    for Toolchain { name, .. } in chosen {
        eprintln!("everyday: {name}");
        let mut row = vec![(*name).to_owned(), stage.publish(name)?];
        for user in User::both(is_root)? {
            let verdict = stage.compare(name, &user).and_then(|()| {
                if TRIED_WITH_ANOTHER_NAME.contains(name) {
                    stage.refuse(name, &user)
                } else {
                    Ok(())
                }
            });
            verdict.as_ref().err().inspect(|why| eprintln!("{name}, as {}: {why:#}", user.name));
            failures += usize::from(verdict.is_err());
            row.push(if verdict.is_ok() { "agrees" } else { "DIFFERS" }.to_owned());
        }
        table.extend(["| ", &row.join(" | "), " |\n"]);
    }
    println!("| toolchain | version | as root | as an ordinary user |\n|---|---|---|---|\n{table}");
    ensure!(failures == 0, "{failures} jobs went otherwise in the sandbox");
    Ok(())
}

fn choose(arguments: &[String]) -> Result<Vec<&'static Toolchain>> {
    let names = toolchains::ALL.map(|it| it.name);
    let is_known = |argument: &String| argument == "--quick" || names.contains(&argument.as_str());
    ensure!(
        arguments.iter().all(is_known),
        "usage: cargo xtask everyday [--landlock] [--quick|{}]...",
        names.join("|")
    );
    let is_chosen = |toolchain: &&Toolchain| {
        let is_named = |it: &String| it == toolchain.name || it == "--quick" && toolchain.is_quick;
        arguments.is_empty() || arguments.iter().any(is_named)
    };
    Ok(toolchains::ALL.iter().filter(is_chosen).collect())
}

fn set_the_stage(scratch: &Path, tools: PathBuf, tier: &'static str) -> Result<Stage> {
    let tollrun = crate::metadata()?.target_directory.join("debug/tollrun");
    let mut copy = Command::new("cp");
    crate::finish(
        copy.arg("-r").arg(tollrun).arg(crate::root().join("xtask/everyday")).arg(scratch),
    )?;
    fs::create_dir(scratch.join("index"))?;
    let machine = crate::output(Command::new("uname").arg("-n"))?;
    let hosts = format!(
        "127.0.0.1 localhost {}\n{} {} {}\n",
        machine.trim(),
        index::ADDRESS,
        index::NAME,
        index::OTHER_NAME
    );
    fs::write(scratch.join("hosts"), hosts)?;
    crate::finish(Command::new("chmod").args(["-R", "a+rX"]).arg(scratch).arg(&tools))?;
    let as_root = if crate::debian::is_root()? { "env" } else { "sudo" };
    Ok(Stage {
        index: Index::serve(scratch.join("index"))?,
        root: scratch.to_owned(),
        tools,
        tier,
        as_root,
    })
}
