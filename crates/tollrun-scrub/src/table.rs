//! The search tables for a set of secrets, which are built once and shared by its scrubbers.

use std::fmt;

use crate::form::Form;
use crate::matcher::{ByteRole, role_of};
use crate::prefilter::Prefilter;

pub(crate) struct Table {
    /// The text that replaces each secret, such as `[secret:TOKEN]`.
    pub(crate) markers: Vec<String>,
    pub(crate) patterns: Vec<Pattern>,
    /// For each byte, the indices of the patterns that may start with it.
    by_first_byte: Vec<Vec<usize>>,
    pub(crate) prefilter: Prefilter,
}

/// One form of one secret.
#[derive(Clone)]
pub(crate) struct Pattern {
    /// The secret's index in [`Table::markers`].
    pub(crate) secret: usize,
    pub(crate) form: Form,
}

impl Table {
    pub(crate) fn new(markers: Vec<String>, patterns: Vec<Pattern>) -> Self {
        let starting_with = |byte: u8| -> Vec<usize> {
            (0..patterns.len())
                .filter(|&it| !matches!(role_of(&patterns[it].form, 0, byte), ByteRole::None))
                .collect()
        };
        let by_first_byte = (0..=u8::MAX).map(starting_with).collect();
        let prefilter = Prefilter::new(patterns.iter().map(|pattern| &pattern.form));
        Self { markers, patterns, by_first_byte, prefilter }
    }

    pub(crate) fn patterns_starting_with(&self, byte: u8) -> impl Iterator<Item = &Pattern> {
        self.by_first_byte[usize::from(byte)].iter().map(|&index| &self.patterns[index])
    }
}

/// The markers of a table that may be absent, which is all that `Debug` may show of it.
pub(crate) fn debug_markers(table: Option<&Table>) -> impl fmt::Debug {
    table.map_or(&[][..], |table| &table.markers)
}
