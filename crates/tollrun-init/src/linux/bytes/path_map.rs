//! A map from paths that can be asked without allocating or panicking.

use alloc::vec::Vec;

use super::path;

/// A map from absolute paths in normal form, which is made once and then only read.
///
/// It is a sorted list. Paths are compared as bytes, which is several times faster than by
/// component. That matters because init asks on every watched call.
#[derive(Debug)]
pub struct PathMap<T>(Vec<(Vec<u8>, T)>);

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// If a path comes twice, its later value wins.
impl<T> FromIterator<(Vec<u8>, T)> for PathMap<T> {
    fn from_iter<I: IntoIterator<Item = (Vec<u8>, T)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        // The sort is stable and `dedup_by` keeps the first, so the later ones must come first.
        entries.reverse();
        entries.sort_by(|(one, _), (other, _)| one.cmp(other));
        entries.dedup_by(|(one, _), (other, _)| one == other);
        Self(entries)
    }
}

impl<T: Copy> PathMap<T> {
    /// The value at exactly this path.
    pub fn get(&self, path: &[u8]) -> Option<T> {
        let (key, value) = self.entries_from(path).first()?;
        (key == path).then_some(*value)
    }

    /// The value at `path`, or else at the nearest directory above it.
    pub fn nearest(&self, mut path: &[u8]) -> Option<T> {
        loop {
            let not_later = self.0.partition_point(|(key, _)| key.as_slice() <= path);
            let (key, value) = self.0.get(..not_later)?.last()?;
            if key == path {
                return Some(*value);
            }
            // A directory above `path` that has an entry sorts no later than this key, so the key starts with it too.
            let shared = key.iter().zip(path).take_while(|(one, other)| one == other).count();
            path = path::ancestors(path).skip(1).find(|above| above.len() <= shared)?;
        }
    }

    /// The entries strictly below `directory`.
    pub fn below(&self, directory: &[u8]) -> impl Iterator<Item = (&[u8], T)> {
        let later = self.entries_from(directory).iter().map(|(path, value)| (&**path, *value));
        later
            .take_while(move |(path, _)| path.starts_with(directory))
            .filter(move |(path, _)| path::is_below(path, directory))
    }

    /// All entries. Parents come before their children.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], T)> {
        self.0.iter().map(|(path, value)| (&**path, *value))
    }

    /// The entries that do not sort before `path`.
    fn entries_from(&self, path: &[u8]) -> &[(Vec<u8>, T)] {
        let first = self.0.partition_point(|(key, _)| key.as_slice() < path);
        self.0.get(first..).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_only_starts_alike_is_neither_above_nor_below() {
        let paths = ["/ab", "/a/b/c", "/a", "/a.b", "/a/b"];
        let map: PathMap<&str> = paths.into_iter().map(|path| (path.into(), path)).collect();
        let below = |path| map.below(path).map(|(_, it)| it).collect::<Vec<_>>();
        assert_eq!(below(b"/a"), ["/a/b", "/a/b/c"]);
        assert_eq!(below(b"/").len(), 5);
        assert_eq!(map.nearest(b"/a/b/cd"), Some("/a/b"));
        assert_eq!(map.nearest(b"/abc"), None);
    }

    #[test]
    fn the_nearest_is_the_first_that_a_search_upwards_finds() {
        let paths =
            ["/", "/a", "/a.b", "/a/b", "/a/b.c", "/a/b/c", "/a/c", "/ab"].map(str::as_bytes);
        for chosen in 0..1 << paths.len() {
            let entries = paths.into_iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
            let map: PathMap<usize> = entries.map(|(bit, path)| (path.into(), bit)).collect();
            for path in paths.into_iter().chain([&b"/a/b/c/d"[..], b"/a/bc", b"/b"]) {
                let expected = path::ancestors(path).find_map(|above| map.get(above));
                assert_eq!(map.nearest(path), expected, "{map:?} {path:?}");
            }
        }
    }

    #[test]
    fn the_later_value_of_a_path_wins() {
        let map = PathMap::from_iter([("/a".into(), 1), ("/b".into(), 2), ("/a".into(), 3)]);
        assert_eq!(map.entries().map(|(_, it)| it).collect::<Vec<_>>(), [3, 2]);
    }
}
