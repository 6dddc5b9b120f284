//! Decides on one setting, whatever its file's format.

use tollrun_scrub::{is_secret_name, without_credentials};

/// In these, the user names each entry after a package, a scope or an index, such as `jsonwebtoken`.
const LISTS: &str = "alias crates-io custom_channels disabledPackageSources npmRegistries npmScopes package \
    packageSources registries repositories scopes source";

pub(super) struct Sieve<'a> {
    is_set: &'a dyn Fn(&str) -> bool,
    /// Whether it has kept anything from the copy so far.
    pub(super) has_removed: bool,
}

impl<'a> Sieve<'a> {
    pub(super) fn new(is_set: &'a dyn Fn(&str) -> bool) -> Self {
        Self { is_set, has_removed: false }
    }

    /// Whether the value must stay out of the copy.
    pub(super) fn is_secret(&mut self, name: &str, value: &str) -> bool {
        let value = value.trim().trim_matches(['"', '\'']);
        let is_a_reference = value.starts_with("${")
            && value.find('}') == Some(value.len() - 1)
            && references(value).all(self.is_set)
            || value.strip_prefix('$').is_some_and(self.is_set);
        // npm's names start with a scope or a registry, which can have any words in it.
        let own_name = name.trim_end_matches(':').rsplit(':').next().unwrap_or(name);
        let is_secret =
            is_secret_name(own_name) && !is_a_reference && !["", "true", "false"].contains(&value);
        self.note(is_secret)
    }

    /// The same for a setting in the table or element called `parent`.
    pub(super) fn is_secret_in(&mut self, parent: &str, name: &str, value: &str) -> bool {
        let has_a_free_name =
            parent.contains("://") || LISTS.split_whitespace().any(|it| it == parent);
        !has_a_free_name && self.is_secret(name, value)
    }

    /// Whether the value refers to a variable that its reader will not have. Yarn fails on such a file,
    /// and pnpm ignores all of it.
    pub(super) fn lacks_a_variable(&mut self, value: &str) -> bool {
        let is_plain =
            |name: &&str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let lacks_one = !references(value).filter(is_plain).all(self.is_set);
        self.note(lacks_one)
    }

    /// The text without the credentials that its shape gives away.
    pub(super) fn clean(&mut self, text: &str) -> String {
        let clean = without_credentials(text);
        self.note(clean != text);
        clean
    }

    /// Notes whether something is being left out, and passes that on.
    pub(super) fn note(&mut self, is_left_out: bool) -> bool {
        self.has_removed |= is_left_out;
        is_left_out
    }
}

/// The name in each `${NAME}`, or in Maven's `${env.NAME}`.
fn references(value: &str) -> impl Iterator<Item = &str> {
    let names = value.split("${").skip(1).filter_map(|it| Some(it.split_once('}')?.0));
    names.map(|name| name.trim_start_matches("env."))
}
