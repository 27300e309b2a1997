//! The way to a member's own API server, for work that needs no metrics adapter.

use std::sync::Arc;

use crate::cluster::objects::ApiServer;
use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::{Cluster, Fleet, Service};
use crate::model::answer::Failure;
use crate::model::query::Via;

impl Fleet {
    /// Through an entry that `fits`, if the cluster has one. As for a query, it must have had its try at the UID.
    pub fn api_of(
        &self,
        cluster: &Cluster,
        fits: impl Fn(&MemberSpec) -> bool,
    ) -> Option<Result<ApiServer, Failure>> {
        let entries = cluster.entries.iter().filter(|entry| fits(&entry.spec));
        let routes = entries.map(|entry| {
            let services = || entry.facts.apis.iter().map(|(_, service)| service);
            let is_reached = entry.facts.uid.is_some()
                || services()
                    .any(|s| matches!(s, Service::Serving(_) | Service::NotServing | Service::Looping));
            let unknown = services().find_map(|service| {
                if let Service::Unknown(why) = service { Some(why.clone()) } else { None }
            });
            let connection = entry.connection.clone().and_then(|connection| {
                if is_reached { Ok(connection) } else { Err(unknown.unwrap_or_else(Failure::not_reached)) }
            });
            (connection, entry.is_up())
        });
        let (connection, _) = routes.min_by_key(|(connection, is_up)| (connection.is_err(), !is_up))?;
        Some(connection.map(|connection| ApiServer {
            client: connection.dialer.client.clone(),
            budget: connection.dialer.own_budget(),
            max_size: self.settings.max_reply_size,
            timeout: self.settings.member_timeout,
            via: Via::origin(&self.settings.id),
            storage: Some(Arc::clone(&self.limits.storage)),
        }))
    }
}
