//! Every key of the policy file. The reader, the writer and the schema all go by this table.

pub(super) struct Key {
    pub(super) section: &'static str,
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    pub(super) meaning: &'static str,
}

/// The type of a key's value, for the schema.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Texts,
    /// Paths or names of variables, which may also be spelled out in bytes.
    Names,
    Ports,
    Flag,
    Count,
    Depth,
    /// A duration or a size.
    Amount,
    OneOf(&'static [&'static str]),
}

use Shape::{Amount, Count, Depth, Flag, Names, OneOf, Ports, Texts};

const fn key(
    section: &'static str,
    name: &'static str,
    shape: Shape,
    meaning: &'static str,
) -> Key {
    Key { section, name, shape, meaning }
}

#[rustfmt::skip]
pub(super) const KEYS: &[Key] = &[
    key("commands", "default", OneOf(&["allow", "ask", "deny"]), "For a command that no rule matches."),
    key("commands", "allow", Texts, "First words of commands that run, such as \"git status\"."),
    key("commands", "ask", Texts, "Those that need approval. Beats allow."),
    key("commands", "deny", Texts, "Those that never run. Beats ask."),
    key("filesystem", "allow_write", Names, "What may be written. Keep \".\" in it for the workspace."),
    key("filesystem", "deny_write", Names, "What may not. Beats allow_write."),
    key("filesystem", "deny_read", Names, "What may be neither read nor written, beyond the built-in list."),
    key("filesystem", "allow_read", Names, "Reopens a path inside a denied one, or a built-in one."),
    key("filesystem", "unprotect", Names, "Lifts built-in write protections, such as \".git/config\"."),
    key("filesystem", "protect_depth", Depth, "Levels below the workspace's top where those protections also hold."),
    key("network", "allowed_domains", Texts, "Hosts that may be reached: \"*.example.com\", \"localhost:8080\", \"10.0.0.0/8\"."),
    key("network", "presets", Texts, "Services that may be reached: \"cargo\", \"npm\", \"pypi\", \"github\"."),
    key("network", "denied_domains", Texts, "Hosts that may not. Beats allowed_domains."),
    key("network", "unlisted", OneOf(&["deny", "ask"]), "For a host in neither list."),
    key("network", "host_ports", Ports, "Ports on the host's loopback that may be reached."),
    key("network", "publish_ports", Ports, "The command's ports that the host's loopback may reach."),
    key("network", "unix_sockets", Names, "The host's Unix sockets that may be reached."),
    key("network", "unrestricted", Flag, "Gives the host's whole network."),
    key("env", "inherit", Names, "More of the host's variables: \"CI\", \"NPM_CONFIG_*\"."),
    key("limits", "timeout", Amount, "For a request that asks for none: \"90s\", \"5m\", \"none\"."),
    key("limits", "max_timeout", Amount, "Caps every timeout."),
    key("limits", "session_idle", Amount, "A session ends after this long without a call."),
    key("limits", "output", Amount, "The run is killed past this much output: \"500MB\", \"2GiB\"."),
    key("limits", "memory", Amount, "The run is killed past this much memory."),
    key("limits", "processes", Count, "The run is killed past this many processes."),
    key("changes", "keep", Amount, "The most old content that a run keeps for an undo, or \"none\"."),
    key("changes", "skip", Texts, "Trees that a build remakes: a name, a path, or \"*/NAME\" for a directory that holds NAME."),
    key("sandbox", "tier", OneOf(&["auto", "full", "landlock", "none"]), "The confinement. auto takes the strongest."),
    key("sandbox", "report_denials", Flag, "With false, no call is watched for denials, and no change is tracked."),
];

pub(super) const SECTIONS: [&str; 7] =
    ["commands", "filesystem", "network", "env", "limits", "changes", "sandbox"];

/// The keys of sandbox-runtime that are accepted and ignored, with a note. Ignoring them is safe:
/// they concern another operating system or its own helper programs, or would only widen the
/// sandbox or silence its reports.
pub(super) const IGNORED_KEYS: &[&str] = &[
    "network.allowUnixSockets",
    "network.allowAllUnixSockets",
    "network.allowLocalBinding",
    "network.allowMachLookup",
    "network.strictAllowlist",
    "network.deniedDomainReasons",
    "filesystem.disabled",
    "git",
    "javaAgentJarPath",
    "ignoreViolations",
    "enableWeakerNestedSandbox",
    "enableWeakerNetworkIsolation",
    "allowAppleEvents",
    "allowPty",
    "ripgrep",
    "seccomp",
    "bwrapPath",
    "socatPath",
    "windows",
];

/// The restrictions of sandbox-runtime that tollrun cannot enforce, each with what to do instead. A
/// file that has one is refused.
pub(super) const UNSUPPORTED: &[(&str, &str)] = &[
    ("network.httpProxyPort", "remove it"),
    ("network.socksProxyPort", "remove it"),
    ("network.parentProxy", "remove it"),
    ("network.mitmProxy", "remove it"),
    ("network.tlsTerminate", "remove it"),
    ("network.filterRequest", "remove it"),
    ("network.deniedResolvedAddresses", "remove it"),
];

impl Key {
    pub(super) fn camel_case(&self) -> String {
        let mut words = self.name.split('_');
        let first = words.next().unwrap_or_default().to_owned();
        words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
    }
}
