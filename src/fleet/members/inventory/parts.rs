//! Putting the sources' inventories together.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::choice::is_chosen;
use super::{Inventory, MemberSpec};
use crate::base::selector::Selector;

#[derive(Clone, Default)]
pub struct Parts {
    selector: Arc<Selector>,
    parts: Arc<Mutex<Vec<Inventory>>>,
    whole: watch::Sender<Inventory>,
}

/// One source's place in the whole.
pub struct Part {
    all: Parts,
    index: usize,
}

impl Parts {
    /// The whole has only the entries that `selector` chooses.
    pub fn new(selector: Selector) -> Self {
        Self { selector: selector.into(), ..Self::default() }
    }

    /// The whole is loading until this part has been published.
    pub fn add(&self) -> Part {
        let mut parts = self.parts.lock();
        parts.push(Inventory { is_loading: true, ..Inventory::default() });
        self.whole.send_modify(|whole| whole.is_loading = true);
        Part { all: self.clone(), index: parts.len() - 1 }
    }

    pub fn subscribe(&self) -> watch::Receiver<Inventory> {
        self.whole.subscribe()
    }
}

impl Part {
    pub(super) fn would_ask(&self, spec: &Arc<MemberSpec>) -> bool {
        !spec.is_excluded() && is_chosen(spec, &self.all.selector)
    }

    pub fn publish(&self, mut inventory: Inventory) {
        inventory.members.retain(|spec| is_chosen(spec, &self.all.selector));
        let mut parts = self.all.parts.lock();
        if parts[self.index] != inventory {
            parts[self.index] = inventory;
            self.all.whole.send_replace(Inventory {
                members: parts.iter().flat_map(|part| &part.members).cloned().collect(),
                unloaded: parts.iter().flat_map(|part| &part.unloaded).cloned().collect(),
                is_loading: parts.iter().any(|part| part.is_loading),
            });
        }
    }
}
