//! Members mostly list the same metrics, and seldom change them. So equal lists are stored once, and parsed once.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::base::digest::Digest;
use crate::base::pattern::Pattern;
use crate::model::answer::Failure;
use crate::model::answer::catalog::Catalog;
use crate::model::query::Api;

/// Some adapters list their metrics in another order each time.
const MAX_BODIES: usize = 4096;

#[derive(Default)]
pub struct Catalogs {
    known: Mutex<HashSet<Arc<Catalog>>>,
    by_body: Mutex<HashMap<(&'static str, Digest), Weak<Catalog>>>,
}

impl Catalogs {
    /// With `patterns`, only the metrics that match one are kept.
    pub fn parse(&self, api: Api, body: &[u8], patterns: &[Pattern]) -> Result<Arc<Catalog>, Failure> {
        if !patterns.is_empty() {
            let is_wanted = |subject: &str| patterns.iter().any(|pattern| pattern.matches(subject));
            return Catalog::parse(api, body, is_wanted).map(|catalog| self.share(catalog));
        }
        let key = (api.group(), Digest::of(body));
        if let Some(catalog) = self.by_body.lock().get(&key).and_then(Weak::upgrade) {
            return Ok(catalog);
        }
        let catalog = self.share(Catalog::parse(api, body, |_| true)?);
        let mut by_body = self.by_body.lock();
        if by_body.len() >= MAX_BODIES {
            by_body.clear();
        }
        by_body.insert(key, Arc::downgrade(&catalog));
        Ok(catalog)
    }

    fn share(&self, catalog: Catalog) -> Arc<Catalog> {
        let mut known = self.known.lock();
        known.get(&catalog).cloned().unwrap_or_else(|| {
            known.retain(|known| Arc::strong_count(known) > 1);
            let catalog = Arc::new(catalog);
            known.insert(Arc::clone(&catalog));
            catalog
        })
    }
}
