//! Reading a JSON key that may be absent, but is never `null`.

use serde::{Deserialize, Deserializer};

/// Deserializes the value of a key that is present. Use it together with `#[serde(default)]`, which
/// covers the absent key. On its own, serde would also accept `null` for an `Option`.
pub(crate) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
