//! Reads the examples that a new user would copy from a README.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::root;

/// The first code block marked `language` in the README of `directory`, which is relative to the checkout.
pub(crate) fn first_example(directory: &str, language: &str) -> Result<String> {
    let path = Path::new(directory).join("README.md");
    let readme = fs::read_to_string(root().join(&path))?;
    let example =
        readme.split_once(&format!("```{language}\n")).and_then(|(_, rest)| rest.split_once("```"));
    Ok(example.with_context(|| format!("{} has no example", path.display()))?.0.to_owned())
}
