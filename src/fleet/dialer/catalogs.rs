//! Members mostly list the same metrics, so equal lists are stored once.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::answer::catalog::Catalog;

#[derive(Default)]
pub struct Catalogs(Mutex<HashSet<Arc<Catalog>>>);

impl Catalogs {
    pub fn share(&self, catalog: Catalog) -> Arc<Catalog> {
        let mut known = self.0.lock();
        known.get(&catalog).cloned().unwrap_or_else(|| {
            known.retain(|known| Arc::strong_count(known) > 1);
            let catalog = Arc::new(catalog);
            known.insert(Arc::clone(&catalog));
            catalog
        })
    }
}
