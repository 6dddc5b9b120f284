//! Reads one profile from the AWS tools' shared `config` and `credentials` files.

use std::collections::BTreeMap;

/// A section's settings by their lower-case names. A nested one is named `parent.child`.
type Section = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Profile {
    pub(super) exists: bool,
    pub(super) credentials: Section,
    pub(super) config: Section,
    /// The `[services NAME]` section that the profile refers to.
    pub(super) services: Section,
}

/// A line that is no heading, setting or comment. It is not quoted, as it may hold a key.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct BadLine {
    pub(super) file: &'static str,
    pub(super) number: usize,
}

impl Profile {
    pub(super) fn read(name: &str, credentials: &str, config: &str) -> Result<Self, BadLine> {
        let credentials = sections("credentials", credentials)?.remove(name);
        let config = sections("config", config)?;
        let section = |kind: &str, name: &str| {
            config.iter().find_map(|(heading, section)| {
                let (first, rest) = heading.split_once(char::is_whitespace)?;
                (first == kind && rest.trim().trim_matches(['"', '\'']) == name).then_some(section)
            })
        };
        let own = section("profile", name).or(config.get(name).filter(|_| name == "default"));
        let services = own.and_then(|own| section("services", own.get("services")?));
        Ok(Self {
            exists: credentials.is_some() || own.is_some(),
            credentials: credentials.unwrap_or_default(),
            config: own.cloned().unwrap_or_default(),
            services: services.cloned().unwrap_or_default(),
        })
    }

    /// The credentials file wins over the config file.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.credentials.get(name).or(self.config.get(name)).map(String::as_str)
    }
}

/// Parses a file into its sections. It is not quite INI, so no INI library will do: settings that
/// are indented below another are nested in it.
fn sections(file: &'static str, text: &str) -> Result<BTreeMap<String, Section>, BadLine> {
    let (mut sections, mut heading) = (BTreeMap::<String, Section>::new(), None);
    // The last setting that was not nested, and how far it was indented.
    let mut parent: Option<(String, usize)> = None;
    for (index, raw) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let (line, indent) = (raw.trim(), raw.len() - raw.trim_start().len());
        let bad = || BadLine { file, number: index + 1 };
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(rest) = line.strip_prefix('[') {
            let (name, _comment) = rest.split_once(']').ok_or_else(bad)?;
            let name = name.trim();
            sections.entry(name.to_owned()).or_default();
            (heading, parent) = (Some(name), None);
            continue;
        }
        let pair = line.split_once(['=', ':']);
        let pair = pair.map(|(name, value)| (name.trim().to_lowercase(), value.trim()));
        let (name, value) = match (&parent, pair) {
            (Some((outer, depth)), Some((name, value))) if indent > *depth => {
                (format!("{outer}.{name}"), value)
            }
            // This continues a value of several lines. No setting that we use has such a value.
            (Some((_, depth)), None) if indent > *depth => continue,
            (_, None) => return Err(bad()),
            (_, Some((name, value))) => {
                parent = Some((name.clone(), indent));
                (name, value)
            }
        };
        let section = heading.and_then(|name| sections.get_mut(name)).ok_or_else(bad)?;
        if !value.is_empty() {
            section.insert(name, value.to_owned());
        }
    }
    Ok(sections)
}
