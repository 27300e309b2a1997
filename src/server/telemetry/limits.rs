//! How full each shared limit is, and who has met it.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::counter::ConstCounter;

use super::state::{family, gauge};
use crate::base::fair::{Limit, Pool};
use crate::fleet::Fleet;

pub struct LimitState {
    pub fleet: Arc<Fleet>,
    /// Those that are not the fleet's.
    pub pools: [(Limit, Arc<Pool>); 2],
}

impl Collector for LimitState {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (limits, out) = (&self.fleet.limits, &mut encoder);
        let pools = self.pools.iter().map(|(limit, pool)| (*limit, pool)).chain(limits.pools());
        let all: Vec<_> = pools
            .map(|(limit, pool)| (limit, pool.used(), pool.capacity()))
            .chain(self.fleet.cache.usage())
            .collect();
        let used = all.iter().map(|(limit, used, _)| ([("limit", limit.name())], gauge(*used)));
        family(out, "limit_used", "How much of a limit that tenants share is taken.", used)?;
        let sizes = all.iter().map(|(limit, _, size)| ([("limit", limit.name())], gauge(*size)));
        family(out, "limit_size", "The size of that limit.", sizes)?;
        let refused = limits.refusals.counts().into_iter().map(|((limit, namespace, user), count)| {
            let labels =
                [("limit", limit.name().into()), ("tenant_namespace", namespace), ("tenant_user", user)];
            (labels, ConstCounter::new(count))
        });
        family(out, "refused", "Times that a tenant had to give way at a limit.", refused)
    }
}

impl fmt::Debug for LimitState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LimitState")
    }
}
