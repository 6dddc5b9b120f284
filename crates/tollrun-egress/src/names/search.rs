//! Finds the name that a program has asked for, where its resolver has added a search domain.

/// What `/etc/resolv.conf` says about that.
#[derive(Clone, Default)]
pub(super) struct Search {
    /// A resolver tries this one first, and tries no other if the name server is out of reach.
    first_domain: Option<String>,
    /// A name with fewer dots gets the domain at once.
    ndots: usize,
}

impl Search {
    pub(super) fn of(resolv_conf: &str) -> Self {
        let mut search = Self { first_domain: None, ndots: 1 };
        for mut words in resolv_conf.lines().map(str::split_whitespace) {
            match words.next() {
                Some("search" | "domain") => {
                    search.first_domain =
                        words.next().map(|it| it.trim_end_matches('.').to_lowercase());
                }
                Some("options") => {
                    let ndots = words.find_map(|it| it.strip_prefix("ndots:")?.parse().ok());
                    search.ndots = ndots.unwrap_or(search.ndots);
                }
                _ => {}
            }
        }
        search
    }

    /// The name without the domain, if a resolver would have added that to it.
    pub(super) fn without_the_domain<'a>(&self, name: &'a str) -> Option<&'a str> {
        let short = name.strip_suffix(self.first_domain.as_ref()?)?.strip_suffix('.')?;
        (short.matches('.').count() < self.ndots).then_some(short)
    }
}
