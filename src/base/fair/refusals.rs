//! The limits that tenants share, and a count of who has met them.

use std::fmt;

use hashlink::LruCache;
use parking_lot::Mutex;

use super::Tenant;

/// Callers choose these names, so only the latest are kept.
const MAX_COUNTED: usize = 256;
const MAX_NAME_LENGTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    Reviews,
    Requests,
    Calls,
    Replies,
    Unsent,
    Held,
    Expected,
    Collected,
    Samples,
    Stored,
    HubWrites,
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reviews => "reviews",
            Self::Requests => "requests",
            Self::Calls => "calls",
            Self::Replies => "replies",
            Self::Unsent => "unsent",
            Self::Held => "held",
            Self::Expected => "expected",
            Self::Collected => "collected",
            Self::Samples => "samples",
            Self::Stored => "stored",
            Self::HubWrites => "hub_writes",
        }
    }
}

/// What there is no room for, with the flag that gives more.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reviews => "too many requests are waiting for the hub to review them",
            Self::Requests => "too many requests are in flight (--max-requests-inflight)",
            Self::Calls => "too many calls to members are unanswered (--max-member-calls, or the fixed limit for one member and namespace)",
            Self::Replies => "there is no room for members' replies (--max-buffered-replies-size)",
            Self::Unsent => "there is no room for the reply (--max-buffered-replies-size)",
            Self::Held | Self::Expected => "there is no room to remember it (--max-held-size)",
            Self::Collected => "there is no room for what it collects (--max-collected-size)",
            Self::Samples => "too many samples are taken each second (--max-samples-per-second)",
            Self::Stored => "its namespace stores more on the hub than there is room for (--max-collected-size)",
            Self::HubWrites => "too many statuses are waiting to be written",
        })
    }
}

/// The limit, the namespace and the user.
type Refused = (Limit, String, String);

pub struct Refusals(Mutex<LruCache<Refused, u64>>);

impl Default for Refusals {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_COUNTED)))
    }
}

impl Refusals {
    pub fn count(&self, limit: Limit, tenant: &Tenant) {
        let (key, mut counts) = ((limit, label(tenant.namespace()), label(tenant.user())), self.0.lock());
        let count = counts.remove(&key).unwrap_or_default();
        counts.insert(key, count + 1);
    }

    pub fn counts(&self) -> Vec<(Refused, u64)> {
        self.0.lock().iter().map(|(key, count)| (key.clone(), *count)).collect()
    }
}

fn label(name: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || ":@./-".contains(c) { c } else { '_' };
    name.chars().take(MAX_NAME_LENGTH).map(plain).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_that_keeps_being_refused_stays_counted_among_any_number_of_others() {
        let refusals = Refusals::default();
        for n in 0..1000 {
            refusals.count(Limit::Calls, &Tenant::new("a\"}\n", "shop"));
            refusals.count(Limit::Calls, &Tenant::new("hpa", &n.to_string()));
        }
        let counts = refusals.counts();
        assert!(
            counts.len() == MAX_COUNTED
                && counts.contains(&((Limit::Calls, "shop".into(), "a___".into()), 1000))
        );
    }
}
