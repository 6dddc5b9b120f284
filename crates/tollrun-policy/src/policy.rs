//! The policy, with its builder methods and accessors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tollrun_request::Timeout;

use crate::{
    CommandRule, Credential, Decision, Grant, GrantSource, Network, PathRule, Tier, Unlisted,
};

/// Each level is searched on every run, so the depth is bounded.
pub(crate) const MAX_PROTECT_DEPTH: u32 = 10;

const REMADE_TREES: [&str; 5] =
    ["node_modules", "__pycache__", "*/pyvenv.cfg", "*/conda-meta", "*/CACHEDIR.TAG"];

/// The rules that a host sets for its commands. A request cannot widen them.
///
/// # Serialized form
///
/// serde writes and reads the policy file's own sections and keys, with the same validation as
/// [`from_toml`](Self::from_toml), in any self-describing format. Only the keys that are set are
/// written. The [`source`](Self::source), the [`notes`](Self::notes), the
/// [granted paths](Self::path_grants) and [their source](Self::grant_source) are not. For camelCase keys
/// and the settings of other sandboxes, use [`from_json`](Self::from_json).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    pub(crate) inherit: Vec<String>,
    pub(crate) timeout: Timeout,
    pub(crate) max_timeout: Timeout,
    pub(crate) session_idle: Timeout,
    pub(crate) output_limit: u64,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) process_limit: Option<u32>,
    /// Only the lists that were set. [`Policy::paths`] supplies the default for the others.
    pub(crate) paths: BTreeMap<PathRule, Vec<PathBuf>>,
    pub(crate) protect_depth: u32,
    pub(crate) changes_keep: u64,
    pub(crate) changes_skip: Vec<String>,
    pub(crate) tier: Tier,
    pub(crate) report_denials: bool,
    pub(crate) source: Option<PathBuf>,
    pub(crate) granted_paths: Vec<Grant>,
    pub(crate) grant_source: Option<GrantSource>,
    pub(crate) command_default: Decision,
    /// One list for each [`Decision`], indexed by its discriminant.
    pub(crate) command_rules: [Vec<CommandRule>; 3],
    pub(crate) network: Network,
    /// Each is under its name.
    pub(crate) credentials: BTreeMap<String, Credential>,
    pub(crate) notes: Vec<String>,
}

/// The strongest sandbox, writes in the workspace only, a timeout of 5 minutes and 2 GiB of output.
impl Default for Policy {
    fn default() -> Self {
        Self {
            inherit: Vec::new(),
            timeout: Timeout::After(Duration::from_mins(5)),
            max_timeout: Timeout::Never,
            session_idle: Timeout::After(Duration::from_hours(1)),
            output_limit: 2 << 30,
            memory_limit: None,
            process_limit: None,
            paths: BTreeMap::new(),
            protect_depth: 0,
            changes_keep: 1 << 30,
            changes_skip: REMADE_TREES.map(str::to_owned).into(),
            tier: Tier::Auto,
            report_denials: true,
            source: None,
            granted_paths: Vec::new(),
            grant_source: None,
            command_default: Decision::Allow,
            command_rules: Default::default(),
            network: Network::default(),
            credentials: BTreeMap::new(),
            notes: Vec::new(),
        }
    }
}

impl Policy {
    /// Sets what happens to a command that no rule matches.
    pub fn with_command_default(self, command_default: Decision) -> Self {
        Self { command_default, ..self }
    }

    /// Adds a rule to the list for `decision`.
    pub fn with_command_rule(mut self, decision: Decision, rule: CommandRule) -> Self {
        self.command_rules[decision as usize].push(rule);
        self
    }

    /// Adds to each of the network's lists, so that earlier denials still hold.
    pub fn with_added_network(mut self, added: Network) -> Self {
        let Network {
            allowed_domains,
            presets,
            denied_domains,
            unlisted,
            host_ports,
            publish_ports,
            unix_sockets,
            unrestricted,
        } = added;
        self.network.allowed_domains.extend(allowed_domains);
        self.network.presets.extend(presets);
        self.network.denied_domains.extend(denied_domains);
        if unlisted != Unlisted::default() {
            self.network.unlisted = unlisted;
        }
        self.network.host_ports.extend(host_ports);
        self.network.publish_ports.extend(publish_ports);
        self.network.unix_sockets.extend(unix_sockets);
        self.network.unrestricted |= unrestricted;
        self
    }

    /// Replaces what commands may reach, and so drops the denied domains too. To keep them, use
    /// [`with_added_network`](Self::with_added_network).
    pub fn with_network(self, network: Network) -> Self {
        Self { network, ..self }
    }

    /// Adds a credential, in place of any with the same name.
    pub fn with_credential(mut self, credential: Credential) -> Self {
        self.credentials.insert(credential.name().to_owned(), credential);
        self
    }

    /// Adds grants to the rules. What the policy denies by name stays denied.
    ///
    /// Choose the tier first. With [`Tier::None`] nothing is refused, so grants are left out.
    pub fn with_grants(mut self, grants: impl IntoIterator<Item = Grant>) -> Self {
        for grant in grants.into_iter().filter(|_| self.tier != Tier::None) {
            match grant {
                Grant::Write(_) | Grant::Read(_) => self.granted_paths.push(grant),
                Grant::Domain(domain) => self.network.allowed_domains.push(domain),
                Grant::Port(port) => self.network.host_ports.push(port),
            }
        }
        self
    }

    /// Says that the policy's maker adds the grants of `tollrun allow` to it.
    pub fn with_grant_source(self, source: GrantSource) -> Self {
        Self { grant_source: Some(source), ..self }
    }

    /// Passes a variable of the host on to commands. A trailing `*` matches any ending.
    pub fn with_inherited(mut self, name: impl Into<String>) -> Self {
        self.inherit.push(name.into());
        self
    }

    /// Sets the timeout of requests that ask for none.
    pub fn with_timeout(self, timeout: impl Into<Timeout>) -> Self {
        Self { timeout: timeout.into(), ..self }
    }

    /// Caps every timeout.
    pub fn with_max_timeout(self, max_timeout: impl Into<Timeout>) -> Self {
        Self { max_timeout: max_timeout.into(), ..self }
    }

    /// Ends a session that has had no call for this long.
    pub fn with_session_idle(self, idle: impl Into<Timeout>) -> Self {
        Self { session_idle: idle.into(), ..self }
    }

    /// Stops a command that writes more than this many bytes.
    pub fn with_output_limit(self, bytes: u64) -> Self {
        Self { output_limit: bytes, ..self }
    }

    /// Kills a run whose processes together use more than this many bytes of memory.
    pub fn with_memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Kills a run that has more than this many processes at once.
    pub fn with_process_limit(self, processes: u32) -> Self {
        Self { process_limit: Some(processes), ..self }
    }

    /// Adds to one list of paths. Adding to [`PathRule::AllowWrite`] keeps the workspace writable.
    ///
    /// ```
    /// use tollrun_policy::{PathRule, Policy};
    ///
    /// let policy = Policy::default().with_added_paths(PathRule::AllowWrite, ["~/out"]);
    /// assert_eq!(policy.paths(PathRule::AllowWrite).collect::<Vec<_>>(), [".", "~/out"]);
    /// ```
    pub fn with_added_paths(
        mut self,
        rule: PathRule,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Self {
        self.add_paths(rule, paths.into_iter().map(Into::into).collect());
        self
    }

    /// Replaces one list of paths, and so drops what a file or an earlier call put in it. To keep
    /// that, use [`with_added_paths`](Self::with_added_paths).
    pub fn with_paths(
        mut self,
        rule: PathRule,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Self {
        self.set_paths(rule, paths.into_iter().map(Into::into).collect());
        self
    }

    pub(crate) fn add_paths(&mut self, rule: PathRule, paths: Vec<PathBuf>) {
        if !paths.is_empty() {
            let default = || Self::default().paths(rule).map(Path::to_owned).collect();
            self.paths.entry(rule).or_insert_with(default).extend(paths);
        }
    }

    pub(crate) fn set_paths(&mut self, rule: PathRule, paths: Vec<PathBuf>) {
        // Every list but `AllowWrite` is empty by default. An empty one is therefore stored as "not
        // set", so that two policies with the same meaning compare equal.
        if paths.is_empty() && rule != PathRule::AllowWrite {
            self.paths.remove(&rule);
        } else {
            self.paths.insert(rule, paths);
        }
    }

    pub(crate) fn note_ignored_key(&mut self, key: &str) {
        self.notes.push(format!("the policy key {key} has no effect here"));
    }

    /// Also protects the built-in names, such as `.git/hooks`, in this many levels of directories
    /// below the workspace's top. With 1, `vendor/.git/hooks` is protected. Over 10 counts as 10.
    pub fn with_protect_depth(self, levels: u32) -> Self {
        Self { protect_depth: levels.min(MAX_PROTECT_DEPTH), ..self }
    }

    /// Keeps at most this many bytes of each run's old content, for an undo. With 0, changes are only listed.
    pub fn with_changes_keep(self, bytes: u64) -> Self {
        Self { changes_keep: bytes, ..self }
    }

    /// Replaces the list of trees whose changes are neither counted nor kept. Each is a directory's name, its path
    /// in the workspace, or `*/NAME` for every directory that holds `NAME`.
    pub fn with_changes_skip(self, trees: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { changes_skip: trees.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether to watch system calls, in order to explain denials and track changes. The rules hold either way.
    pub fn with_report_denials(self, report_denials: bool) -> Self {
        Self { report_denials, ..self }
    }

    /// Sets the [`source`](Self::source), for a policy that was loaded by another process.
    #[doc(hidden)]
    pub fn with_source(self, file: impl Into<PathBuf>) -> Self {
        Self { source: Some(file.into()), ..self }
    }

    /// Chooses the confinement.
    pub fn with_tier(self, tier: Tier) -> Self {
        Self { tier, ..self }
    }

    /// What happens to a command that no rule matches.
    pub fn command_default(&self) -> Decision {
        self.command_default
    }

    /// The list of rules for `decision`.
    pub fn command_rules(&self, decision: Decision) -> impl Iterator<Item = &CommandRule> {
        self.command_rules[decision as usize].iter()
    }

    /// What commands may reach.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The credentials that commands can use, by name. Their hosts are allowed beside those of the
    /// [`network`](Self::network).
    pub fn credentials(&self) -> impl Iterator<Item = &Credential> {
        self.credentials.values()
    }

    /// Notes for a person about the parts of the policy's file that have no effect.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }

    /// The host's variables that commands get beyond the built-in list.
    pub fn inherited(&self) -> impl Iterator<Item = &str> {
        self.inherit.iter().map(String::as_str)
    }

    /// The timeout that a request gets when it asks for `requested`.
    pub fn timeout_for(&self, requested: Option<Timeout>) -> Timeout {
        requested.unwrap_or(self.timeout).min(self.max_timeout)
    }

    /// How long a session lasts without a call.
    pub fn session_idle(&self) -> Timeout {
        self.session_idle
    }

    /// The most bytes of output that a run keeps.
    pub fn output_limit(&self) -> u64 {
        self.output_limit
    }

    /// The most bytes of memory that a run may use.
    pub fn memory_limit(&self) -> Option<u64> {
        self.memory_limit
    }

    /// The most processes that a run may have at once.
    pub fn process_limit(&self) -> Option<u32> {
        self.process_limit
    }

    /// One list of paths, as written.
    pub fn paths(&self, rule: PathRule) -> impl Iterator<Item = &Path> {
        let set = self.paths.get(&rule);
        let default = (set.is_none() && rule == PathRule::AllowWrite).then_some(Path::new("."));
        set.into_iter().flatten().map(PathBuf::as_path).chain(default)
    }

    /// The grants to write and to read. The others have become part of the [`network`](Self::network).
    pub fn path_grants(&self) -> impl Iterator<Item = &Grant> {
        self.granted_paths.iter()
    }

    /// Where its grants come from, if it takes those of `tollrun allow`.
    pub fn grant_source(&self) -> Option<&GrantSource> {
        self.grant_source.as_ref()
    }

    /// How many levels of directories below the workspace's top are searched for protected names.
    pub fn protect_depth(&self) -> u32 {
        self.protect_depth
    }

    /// The most bytes of old content that a run keeps.
    pub fn changes_keep(&self) -> u64 {
        self.changes_keep
    }

    /// The trees whose changes are neither counted nor kept.
    pub fn changes_skip(&self) -> impl Iterator<Item = &str> {
        self.changes_skip.iter().map(String::as_str)
    }

    /// Whether denials are to be explained.
    pub fn report_denials(&self) -> bool {
        self.report_denials
    }

    /// The file that the policy was loaded from. A sandbox keeps commands from writing it.
    pub fn source(&self) -> Option<&Path> {
        self.source.as_deref()
    }

    /// The key of a restriction that was asked for, and that only a sandbox can enforce.
    pub fn rule_needing_a_sandbox(&self) -> Option<&'static str> {
        let denies = |rule: PathRule| self.paths(rule).next().is_some();
        let asked = [
            (PathRule::AllowWrite.key(), self.paths.contains_key(&PathRule::AllowWrite)),
            (PathRule::DenyWrite.key(), denies(PathRule::DenyWrite)),
            (PathRule::DenyRead.key(), denies(PathRule::DenyRead)),
            ("filesystem.protect_depth", self.protect_depth > 0),
            ("network.allowed_domains", !self.network.allowed_domains.is_empty()),
            ("network.presets", !self.network.presets.is_empty()),
            ("network.denied_domains", !self.network.denied_domains.is_empty()),
            ("network.unlisted", self.network.unlisted != Unlisted::default()),
            ("credentials", !self.credentials.is_empty()),
            ("limits.memory", self.memory_limit.is_some()),
            ("limits.processes", self.process_limit.is_some()),
        ];
        asked.into_iter().find_map(|(key, asked)| asked.then_some(key))
    }

    /// The confinement that is asked for.
    pub fn tier(&self) -> Tier {
        self.tier
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn max_timeout_caps_the_request_and_the_default() {
        let minutes = |count| Timeout::After(Duration::from_mins(count));
        assert_eq!(Policy::default().timeout_for(None), minutes(5));
        assert_eq!(Policy::default().timeout_for(Some(Timeout::Never)), Timeout::Never);

        let capped = Policy::default().with_max_timeout(minutes(2));
        assert_eq!(capped.timeout_for(None), minutes(2));
        assert_eq!(capped.timeout_for(Some(Timeout::Never)), minutes(2));
        assert_eq!(capped.timeout_for(Some(minutes(1))), minutes(1));
    }
}
