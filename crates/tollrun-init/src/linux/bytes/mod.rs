//! Text and paths as plain bytes. Nothing that reads them allocates.

pub(crate) mod path;
pub(crate) mod path_map;
pub(crate) mod text;
