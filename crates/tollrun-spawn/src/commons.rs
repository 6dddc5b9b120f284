//! The untyped way for launches to share, which spawners without an environment still get.
#![expect(deprecated, reason = "this file defines it")]

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

/// Held by launches that may share scratch space and a loopback. What they share lasts until the
/// last clone is dropped and its runs have ended.
#[deprecated(note = "use `Spawner::prepare`, and spawn in the `Environment` that it gives")]
#[derive(Clone, Default)]
pub struct Commons(Arc<OnceLock<Arc<dyn Any + Send + Sync>>>);

impl Commons {
    /// One that no launch has yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where a spawner keeps what is shared. `None` if another kind of spawner came first.
    pub fn state<T: Any + Default + Send + Sync>(&self) -> Option<Arc<T>> {
        Arc::clone(self.0.get_or_init(|| Arc::new(T::default()))).downcast().ok()
    }
}

impl fmt::Debug for Commons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Commons").finish_non_exhaustive()
    }
}
