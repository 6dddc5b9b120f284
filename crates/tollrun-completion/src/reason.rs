//! The text that says why a run was refused, failed or was lost.

use std::any::Any;
use std::error::Error;
use std::hash::{Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, iter};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Why a run was refused, failed or was lost. Never blank.
#[derive(Clone)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(with = "String"))]
pub struct Reason {
    text: String,
    source: Option<Arc<Source>>,
}

/// An error is only ever read here, so a panic elsewhere cannot leave it half changed.
type Source = AssertUnwindSafe<Box<dyn Error + Send + Sync>>;

impl Reason {
    /// Describes an error together with its sources, as `error: source: its source`.
    ///
    /// Some errors have their source's message as their own, or quote it after a colon. Such a source
    /// is not repeated.
    pub fn from_error(error: &(dyn Error + 'static)) -> Self {
        let mut text = error.to_string();
        for source in iter::successors(error.source(), |&error| error.source()) {
            let addition = format!(": {source}");
            let bounded = format!(": {text};");
            let is_quoted =
                [';', ':'].iter().any(|end| bounded.contains(&format!("{addition}{end}")));
            if !is_quoted {
                text += &addition;
            }
        }
        text.into()
    }

    /// Takes the message of a caught panic. A payload that is not text gives a reason that says
    /// none was given.
    ///
    /// Pass `&*payload`, not `&payload`: a reference to the box would be taken for the payload.
    ///
    /// ```
    /// use tollrun_completion::Reason;
    ///
    /// let payload = std::panic::catch_unwind(|| panic!("out of range")).unwrap_err();
    /// assert_eq!(Reason::from_panic(&*payload).as_str(), "out of range");
    /// ```
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        literal.or(formatted).unwrap_or_default().into()
    }

    /// Keeps the error that caused this, for the `source` of an error that holds the reason. It is no
    /// part of the text, and is neither compared nor stored.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(source.into()))), ..self }
    }

    /// The error that [`with_source`](Self::with_source) was given.
    pub fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }

    /// The reason as text.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl From<String> for Reason {
    fn from(text: String) -> Self {
        let text = if text.trim().is_empty() { "no reason was given".to_owned() } else { text };
        Self { text, source: None }
    }
}

impl From<&str> for Reason {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl PartialEq for Reason {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Reason {}

impl Hash for Reason {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Debug for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reason").field(&self.text).finish()
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct("Reason", &self.text)
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        if text.trim().is_empty() {
            return Err(de::Error::custom("`reason` is blank"));
        }
        Ok(text.into())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Outer(&'static str, #[source] std::io::Error);

    #[test]
    fn a_source_is_kept_but_neither_compared_nor_stored() {
        let plain = Reason::from("cannot save");
        let caused = plain.clone().with_source(std::io::Error::other("full"));
        assert!(caused.source().unwrap().is::<std::io::Error>() && plain.source().is_none());
        assert_eq!(caused, plain);
        assert_eq!(serde_json::to_string(&caused).unwrap(), r#""cannot save""#);
    }

    #[test]
    fn each_source_appears_once() {
        for (message, expected) in [
            ("cannot save", "cannot save: full"),
            ("full", "full"),
            ("cannot save: full: no room", "cannot save: full: no room"),
            ("cannot save: full", "cannot save: full"),
            ("cannot save: full; make room", "cannot save: full; make room"),
            ("cannot save: full backup", "cannot save: full backup: full"),
        ] {
            let error = Outer(message, std::io::Error::other("full"));
            assert_eq!(Reason::from_error(&error).as_str(), expected);
        }
    }
}
