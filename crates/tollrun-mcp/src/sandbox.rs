//! Tells a model what its commands may do.

use std::fmt::Display;
use std::path::Path;

use tollrun::policy::{Credential, Decision, PathRule, Unlisted};
use tollrun::{Policy, Tier};

use crate::reply::clip;

const MOST_LIST_CHARACTERS: usize = 200;

pub(crate) fn describe(workspace: &Path, policy: Option<&Policy>) -> String {
    let mut sentences = vec![format!("The workspace is {}.", workspace.display())];
    let Some(policy) = policy else {
        return sentences.concat();
    };
    if policy.tier() == Tier::None {
        sentences.push("There is no sandbox: a command has all of the user's rights.".to_owned());
    } else {
        sentences.extend([files(policy), network(policy)]);
    }
    if policy.command_default() != Decision::Allow {
        let (allowed, others) =
            (list(policy.command_rules(Decision::Allow)), policy.command_default());
        let others =
            if others == Decision::Ask { "need the user's approval" } else { "are refused" };
        sentences.push(format!("Allowed commands: {allowed}; others {others}."));
    }
    sentences.push(format!("The default timeout is {}.", policy.timeout_for(None)));
    sentences.join(" ")
}

fn files(policy: &Policy) -> String {
    let name = |path: &Path| {
        if path == "." { "the workspace".to_owned() } else { path.display().to_string() }
    };
    let writable = list(policy.paths(PathRule::AllowWrite).map(name).chain(["$TMPDIR".to_owned()]));
    let hidden = list(
        ["credentials".to_owned()].into_iter().chain(policy.paths(PathRule::DenyRead).map(name)),
    );
    format!("The sandbox lets a command read all but {hidden}, and write only {writable}.")
}

fn network(policy: &Policy) -> String {
    let network = policy.network();
    if network.unrestricted {
        return "The network is open.".to_owned();
    }
    let domains = network.allowed_domains.iter().map(ToString::to_string);
    let presets = network.presets.iter().map(|preset| format!("the hosts of {preset}"));
    let ports = network.host_ports.iter().map(|port| format!("the user's localhost:{port}"));
    let own = "the commands' own servers on localhost".to_owned();
    let for_credentials = policy.credentials().flat_map(Credential::hosts).map(ToString::to_string);
    let all =
        list([own].into_iter().chain(presets).chain(domains).chain(for_credentials).chain(ports));
    let mut sentences = vec![match network.unlisted {
        Unlisted::Ask => format!("It can reach {all}; the user is asked about other hosts."),
        _ => format!("It can reach only {all}."),
    }];
    if policy.credentials().next().is_some() {
        let names = list(policy.credentials().map(|it| format!("${}", it.name())));
        sentences.push(format!(
            "These hold placeholders, which work as tokens in HTTP headers: {names}."
        ));
    }
    sentences.join(" ")
}

fn list(items: impl Iterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { clip(&items.join(", "), MOST_LIST_CHARACTERS) }
}
