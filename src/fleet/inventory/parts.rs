//! Putting the sources' inventories together.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Inventory;

#[derive(Clone, Default)]
pub struct Parts {
    parts: Arc<Mutex<Vec<Inventory>>>,
    whole: watch::Sender<Inventory>,
}

/// One source's place in the whole.
pub struct Part {
    all: Parts,
    place: usize,
}

impl Parts {
    /// The whole is loading until this part has been published.
    pub fn add(&self) -> Part {
        let mut parts = self.parts.lock();
        parts.push(Inventory { is_loading: true, ..Inventory::default() });
        self.whole.send_modify(|whole| whole.is_loading = true);
        Part { all: self.clone(), place: parts.len() - 1 }
    }

    pub fn subscribe(&self) -> watch::Receiver<Inventory> {
        self.whole.subscribe()
    }
}

impl Part {
    pub fn publish(&self, inventory: Inventory) {
        let mut parts = self.all.parts.lock();
        if parts[self.place] != inventory {
            parts[self.place] = inventory;
            self.all.whole.send_replace(Inventory {
                members: parts.iter().flat_map(|part| &part.members).cloned().collect(),
                unloaded: parts.iter().flat_map(|part| &part.unloaded).cloned().collect(),
                is_loading: parts.iter().any(|part| part.is_loading),
            });
        }
    }
}
