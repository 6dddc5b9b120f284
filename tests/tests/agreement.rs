//! For generated trees and policies, the kernel, the policy and the reports all agree.
#![cfg(test)]

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use tollrun::ledger::MemoryLedger;
use tollrun::policy::PathRule::{self, AllowRead, AllowWrite, DenyRead, DenyWrite};
use tollrun::sandbox::SandboxSpawner;
use tollrun::spool::MemoryStore;
use tollrun::{AllowAll, Completion, Policy, Request, Runner, Tier};
use tollrun_tests::{Scratch, host_has};

const CASES: u32 = 150;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Directory,
    File,
    Link { absolute: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Act {
    Read,
    Write,
    Chmod,
}

/// An index picks among the nodes that exist by then.
#[derive(Clone, Debug)]
struct Case {
    /// A kind, a parent, and where a link leads.
    nodes: Vec<(Kind, Index, Index)>,
    rules: Vec<(PathRule, Index)>,
    acts: Vec<(Act, Index)>,
}

fn case() -> impl Strategy<Value = Case> {
    let link = any::<bool>().prop_map(|absolute| Kind::Link { absolute });
    let kind = prop_oneof![Just(Kind::Directory), Just(Kind::File), link];
    let rule = select(&[AllowWrite, DenyWrite, DenyRead, DenyRead, AllowRead]);
    let act = select(&[Act::Read, Act::Write, Act::Chmod]);
    (
        prop::collection::vec((kind, any::<Index>(), any::<Index>()), 4..16),
        prop::collection::vec((rule, any::<Index>()), 0..6),
        prop::collection::vec((act, any::<Index>()), 30),
    )
        .prop_map(|(nodes, rules, acts)| Case { nodes, rules, acts })
}

/// Gives the path of every node, also as seen through each link to a directory.
fn grow(case: &Case, scratch: &Scratch) -> Vec<PathBuf> {
    fs::create_dir(scratch.path("out")).unwrap();
    let mut directories = vec![scratch.path("workspace"), scratch.path("out")];
    let mut paths = directories.clone();
    for (number, (kind, parent, target)) in case.nodes.iter().enumerate() {
        let path = parent.get(&directories).join(number.to_string());
        match *kind {
            Kind::Directory => fs::create_dir(&path).map(|()| directories.push(path.clone())),
            Kind::File => fs::write(&path, ""),
            Kind::Link { absolute: true } => std::os::unix::fs::symlink(target.get(&paths), &path),
            Kind::Link { absolute: false } => {
                let below =
                    |path: &PathBuf| path.strip_prefix(scratch.path("")).unwrap().to_owned();
                let up: PathBuf = below(&path).iter().skip(1).map(|_| "..").collect();
                std::os::unix::fs::symlink(up.join(below(target.get(&paths))), &path)
            }
        }
        .unwrap();
        paths.push(path);
    }
    let links = paths.iter().filter(|path| path.is_symlink());
    let through = links.flat_map(|link| fs::read_dir(link).into_iter().flatten());
    let through: BTreeSet<PathBuf> = through.map(|entry| entry.unwrap().path()).collect();
    paths.into_iter().chain(through).collect()
}

/// The policy as the manual words it, on real paths.
struct Model(Vec<(PathRule, PathBuf)>);

impl Model {
    fn depth(&self, rule: PathRule, path: &Path) -> Option<usize> {
        let covering = self.0.iter().filter(|(it, at)| *it == rule && path.starts_with(at));
        covering.map(|(_, at)| at.iter().count()).max()
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.depth(DenyRead, path).is_some_and(|deny| Some(deny) >= self.depth(AllowRead, path))
    }

    fn rule_against(&self, act: Act, path: &Path) -> Option<PathRule> {
        match act {
            _ if self.is_hidden(path) => Some(DenyRead),
            Act::Read => None,
            _ if self.depth(DenyWrite, path).is_some() => Some(DenyWrite),
            _ => self.depth(AllowWrite, path).is_none().then_some(AllowWrite),
        }
    }

    /// A link in a hidden directory is hidden too, wherever it leads.
    fn passes_a_hidden_link(&self, path: &Path) -> bool {
        path.ancestors().filter(|part| part.is_symlink()).any(|link| {
            let directory = link.parent().unwrap().canonicalize().unwrap();
            self.is_hidden(&directory)
                || self.passes_a_hidden_link(&directory.join(fs::read_link(link).unwrap()))
        })
    }
}

async fn run(scratch: &Scratch, policy: Policy, script: &str) -> Completion {
    let spawner = SandboxSpawner::new(scratch.path("state"));
    let builder =
        Runner::builder(AllowAll, spawner, MemoryStore::new(), MemoryLedger::new()).policy(policy);
    let request = Request::shell(script).with_env("HOME", scratch.path("home"));
    builder.workspace(scratch.path("workspace")).build().run(request).await
}

/// Gives the rule that each act met, if the policy could be enforced.
async fn check(case: &Case, tier: Tier, reports: bool) -> Vec<Option<PathRule>> {
    let scratch = Scratch::default();
    let paths = grow(case, &scratch);
    let mut rules = vec![(AllowWrite, scratch.path("workspace"))];
    rules.extend(case.rules.iter().map(|(rule, at)| (*rule, at.get(&paths[1..]).clone())));
    let model = Model(rules.iter().map(|(rule, at)| (*rule, at.canonicalize().unwrap())).collect());
    let mut policy = Policy::default().with_tier(tier).with_report_denials(reports);
    for list in [AllowWrite, DenyWrite, DenyRead, AllowRead] {
        policy = policy.with_paths(list, rules.iter().filter(|it| it.0 == list).map(|it| &it.1));
    }

    let (mut script, mut output) = ("exec 2>/dev/null\n".to_owned(), String::new());
    let (mut denials, mut met) = (BTreeSet::new(), Vec::new());
    for (number, (act, at)) in case.acts.iter().enumerate() {
        let mut path = at.get(&paths).clone();
        let lists = *act == Act::Read && path.is_dir();
        // The gaps that `docs/sandbox.md` names, which only the watcher covers.
        let unenforced = match tier {
            Tier::Landlock => lists,
            _ => lists && nix::unistd::geteuid().is_root(),
        };
        if model.passes_a_hidden_link(&path) || unenforced && !reports {
            continue;
        }
        let mut real = path.canonicalize().unwrap();
        if *act == Act::Write && path.is_dir() {
            (path, real) = (path.join(format!("new{number}")), real.join(format!("new{number}")));
        }
        let (text, operation) = match act {
            Act::Read => ("true <", "Read"),
            Act::Write => ("true >>", "Write"),
            Act::Chmod => ("chmod 700 ", "Write"),
        };
        let rule = model.rule_against(*act, &real);
        // `chmod` looks first, and `stat` is not watched.
        if *act == Act::Chmod && rule == Some(DenyRead) {
            continue;
        }
        writeln!(script, "{text}{path:?}; echo {number} $?").unwrap();
        writeln!(output, "{number} {}", u8::from(rule.is_some())).unwrap();
        denials.extend(rule.filter(|_| reports).map(|it| format!("{operation} {real:?} {it}")));
        met.push(rule);
    }

    let completion = run(&scratch, policy, &script).await;
    if let Some(reason) = completion.outcome().reason() {
        let expected = ["leads it out", "cannot restrict a part", "is hidden by"];
        assert!(expected.iter().any(|it| reason.as_str().contains(it)), "{reason}");
        return Vec::new();
    }
    assert_eq!(completion.tail(), output, "{tier} {rules:?}\n{script}");
    let reported = completion.details().denials.iter();
    let reported = reported.map(|it| format!("{:?} {:?} {}", it.operation, it.target, it.rule));
    assert_eq!(reported.collect::<BTreeSet<_>>(), denials, "{tier} {rules:?}\n{script}");
    met
}

#[test]
fn the_kernel_the_policy_and_the_reports_agree() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for tier in [Tier::Full, Tier::Landlock].into_iter().filter(|it| host_has(&[&it.to_string()])) {
        let seen = RefCell::new(BTreeMap::<_, u32>::new());
        let config = Config {
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            max_shrink_iters: 0,
            ..Config::with_cases(CASES)
        };
        let verdict = TestRunner::new(contextualize_config(config)).run(&case(), |case| {
            for rule in
                [true, false].map(|reports| runtime.block_on(check(&case, tier, reports))).concat()
            {
                *seen.borrow_mut().entry(rule).or_default() += 1;
            }
            Ok(())
        });
        verdict.unwrap_or_else(|failure| panic!("{failure}"));
        let seen = seen.into_inner();
        assert!(seen.len() == 4 && seen.values().all(|&count| count > 50), "{tier} {seen:?}");
    }
}
