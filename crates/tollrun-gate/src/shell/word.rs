//! A word of a command, as far as it can be known without running the shell.

/// The most characters of a command that are shown in a verdict.
pub(super) const SHOWN_CHARACTERS: usize = 200;

/// An argument, as far as it is known before the shell expands it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    /// Text that is known in full.
    Fixed(String),
    /// A word of which only the start and the end are known, like `"a$x.c"`. With `several`, it is
    /// a glob that may expand to any number of such words.
    Partial { start: String, end: String, several: bool },
    /// Any number of any words, like an unquoted `$x`.
    Any,
}

impl Word {
    pub(crate) fn fixed(&self) -> Option<&str> {
        if let Self::Fixed(text) = self { Some(text) } else { None }
    }

    /// What it certainly starts with.
    pub(crate) fn start(&self) -> &str {
        match self {
            Self::Fixed(start) | Self::Partial { start, .. } => start,
            Self::Any => "",
        }
    }

    /// Whether it certainly expands to exactly one word.
    pub(crate) fn is_single(&self) -> bool {
        matches!(self, Self::Fixed(_) | Self::Partial { several: false, .. })
    }

    pub(crate) fn could_be(&self, text: &str) -> bool {
        match self {
            Self::Fixed(fixed) => fixed == text,
            Self::Partial { start, end, .. } => text.starts_with(start) && text.ends_with(end),
            Self::Any => true,
        }
    }

    pub(crate) fn could_be_an_option(&self) -> bool {
        self.start().starts_with('-') || self.start().is_empty() && self.fixed().is_none()
    }

    /// Whether it ends like a file name, as `*.c` does. It is then unlikely to be a bare option.
    pub(crate) fn ends_like_a_file(&self) -> bool {
        matches!(self, Self::Partial { start, end, .. } if start.is_empty() && end.contains(['.', '/']))
    }

    /// Whether it could name a pipe, as `/dev/stdin` and `/dev/fd/63` do.
    pub(super) fn could_be_a_stream(&self) -> bool {
        let name = match self {
            Self::Fixed(path) => path.rsplit('/').next(),
            Self::Partial { end, .. } => end.rsplit_once('/').map(|(_, name)| name),
            Self::Any => None,
        };
        name.is_none_or(|name| name.starts_with("std") || name.parse::<u32>().is_ok())
    }
}

/// The words as text for a message, with `…` for what is unknown.
pub(super) fn join(words: &[Word]) -> String {
    let shown = words.iter().take(SHOWN_CHARACTERS).map(|word| match word {
        Word::Fixed(text) if text.is_empty() || text.contains(' ') => format!("'{text}'"),
        Word::Fixed(text) => text.clone(),
        Word::Partial { start, end, .. } => format!("{start}…{end}"),
        Word::Any => "…".to_owned(),
    });
    shown.collect::<Vec<String>>().join(" ")
}

/// Gathers a word from its pieces.
#[derive(Default)]
pub(super) struct WordBuilder {
    start: String,
    /// The text since the last unknown piece, once there was one.
    end: Option<String>,
    several: bool,
    any: bool,
}

impl WordBuilder {
    pub(super) fn text(&mut self, text: &str) {
        self.end.as_mut().unwrap_or(&mut self.start).push_str(text);
    }

    /// Adds unknown text that stays within this word, like `"$x"`.
    pub(super) fn unknown(&mut self) {
        self.end = Some(String::new());
    }

    /// Adds a glob, which may turn the word into several.
    pub(super) fn pattern(&mut self) {
        self.unknown();
        self.several = true;
    }

    /// Adds an exit status or a pid. A number is never an option or a subcommand, so it is enough
    /// to record that it starts with some digit.
    pub(super) fn number(&mut self) {
        self.text("0");
        self.unknown();
    }

    pub(super) fn is_pattern(&self) -> bool {
        self.several
    }

    /// Adds unknown text that the shell may split into further words, like `$x`.
    pub(super) fn anything(&mut self) {
        self.any = true;
    }

    pub(super) fn finish(self) -> Word {
        match self {
            Self { any: true, .. } => Word::Any,
            Self { start, end: Some(end), several, .. } => Word::Partial { start, end, several },
            Self { start, .. } => Word::Fixed(start),
        }
    }
}
