//! XML, which is copied as it is but for the parts that are cut out or replaced.

use std::ops::Range;

use roxmltree::{Document, Node};

use super::sieve::Sieve;
use crate::error::Unparsable;

/// The parser recurses for each level, and there are no more levels than elements.
const MAX_ELEMENTS: usize = 5000;

pub(super) fn redact(text: &str, sieve: &mut Sieve<'_>) -> Result<String, Unparsable> {
    if text.matches('<').count() > 2 * MAX_ELEMENTS {
        return Err(Unparsable::new(format!("it has over {MAX_ELEMENTS} elements")));
    }
    let document =
        Document::parse(text).map_err(|error| Unparsable::at_line(error.pos().row as usize))?;
    let (mut copy, mut copied) = (String::new(), 0);
    for node in document.descendants() {
        if node.range().start >= copied
            && let Some((range, replacement)) = edit(node, text, sieve)
        {
            copy.extend([&text[copied..range.start], &replacement]);
            copied = range.end;
        }
    }
    Ok(copy + &text[copied..])
}

/// What is to be replaced of this node, and by what.
fn edit(node: Node<'_, '_>, text: &str, sieve: &mut Sieve<'_>) -> Option<(Range<usize>, String)> {
    let (range, name) = (node.range(), node.tag_name().name());
    if node.is_comment() {
        // It may hold whole elements, which are no safer for being in a comment.
        sieve.note(true);
        return Some((range, String::new()));
    }
    if !node.is_element() {
        return None;
    }
    let parent = node.parent_element().map_or("", |it| it.tag_name().name());
    if node.attributes().any(|it| it.name() != "key" && sieve.is_secret(it.name(), it.value())) {
        return Some((range, String::new()));
    }
    // NuGet names a setting in an attribute.
    if let Some((key, value)) = node.attribute("key").zip(node.attribute("value")) {
        let is_secret = sieve.is_secret_in(parent, key, value);
        let kept = if is_secret {
            String::new()
        } else {
            with_clean_urls(&text[range.clone()], value, sieve)
        };
        return Some((range, kept));
    }
    if node.children().any(|child| child.is_element()) {
        let is_secret = sieve.note(matches!(name, "httpHeaders" | "headers"))
            || sieve.is_secret_in(parent, name, "…");
        return is_secret.then(|| (range, String::new()));
    }
    let value: String = node.children().filter(Node::is_text).filter_map(|it| it.text()).collect();
    let kept = if sieve.is_secret(name, &value) { String::new() } else { sieve.clean(&value) };
    (kept != value).then(|| (range, format!("<{name}>{}</{name}>", escaped(&kept))))
}

/// An element whose value cannot be found as it is written is left out.
fn with_clean_urls(element: &str, value: &str, sieve: &mut Sieve<'_>) -> String {
    match sieve.clean(value) {
        clean if clean == value => element.to_owned(),
        clean if element.contains(value) => element.replace(value, &escaped(&clean)),
        _ => String::new(),
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
