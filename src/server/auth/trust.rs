//! The two certificate authorities. They are never merged: an ordinary client could then claim any identity.

use std::sync::Arc;

use arc_swap::ArcSwap;
use http::HeaderMap;
use percent_encoding::percent_decode_str;

use super::User;
use crate::cluster::pki::Roots;

#[derive(Clone, Default)]
pub struct Trust {
    /// Its certificates are who they say.
    pub clients: Option<Arc<Roots>>,
    pub front_proxy: Option<Arc<FrontProxy>>,
}

/// Its certificates may speak for others, through headers.
pub struct FrontProxy {
    pub roots: Roots,
    /// Common names. With none, any is allowed.
    pub allowed_names: Vec<String>,
    pub headers: IdentityHeaders,
}

#[derive(Clone, Debug)]
pub struct IdentityHeaders {
    pub username: Vec<String>,
    pub uid: Vec<String>,
    pub group: Vec<String>,
    pub extra_prefixes: Vec<String>,
}

#[derive(Default)]
pub struct TrustStore(ArcSwap<Trust>);

impl TrustStore {
    pub fn current(&self) -> Arc<Trust> {
        self.0.load_full()
    }

    pub fn set_clients(&self, roots: Roots) {
        let clients = Some(Arc::new(roots));
        self.0.rcu(|trust| Trust { clients: clients.clone(), ..Trust::clone(trust) });
    }

    pub fn set_front_proxy(&self, proxy: FrontProxy) {
        let front_proxy = Some(Arc::new(proxy));
        self.0.rcu(|trust| Trust { front_proxy: front_proxy.clone(), ..Trust::clone(trust) });
    }
}

impl IdentityHeaders {
    /// Whom the headers name, if anyone.
    pub(super) fn read(&self, headers: &HeaderMap) -> Option<User> {
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let first = |names: &[String]| {
            names.iter().filter_map(|name| headers.get(name.trim())).find(|value| !value.is_empty()).map(text)
        };
        let groups =
            self.group.iter().flat_map(|name| headers.get_all(name.trim())).filter(|value| !value.is_empty());
        let mut user = User {
            name: first(&self.username)?,
            uid: first(&self.uid),
            groups: groups.map(text).collect(),
            ..User::default()
        };
        for prefix in self.extra_prefixes.iter().map(|prefix| prefix.trim().to_ascii_lowercase()) {
            for (name, value) in headers {
                if let Some(key) = name.as_str().strip_prefix(&prefix) {
                    let key = percent_decode_str(key).decode_utf8().unwrap_or(key.into());
                    user.extra.entry(key.into_owned()).or_default().push(text(value));
                }
            }
        }
        Some(user)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_read_as_go_reads_them() {
        let names = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let known = IdentityHeaders {
            username: names(&["X-Empty", "X-User"]),
            uid: names(&["X-Uid"]),
            group: names(&["X-Group"]),
            extra_prefixes: names(&["X-Extra-"]),
        };
        let mut headers = HeaderMap::new();
        assert_eq!(known.read(&headers), None);
        let sent = [
            ("x-empty", ""),
            ("x-user", "ann"),
            ("x-uid", "7"),
            ("x-group", "a,b"),
            ("x-group", ""),
            ("x-group", "c"),
        ];
        for (name, value) in
            sent.into_iter().chain([("x-extra-k8s.io%2fid", "1"), ("x-extra-k8s.io%2fid", "2")])
        {
            headers.append(name, value.parse().unwrap());
        }
        let extra = [("k8s.io/id".to_owned(), names(&["1", "2"]))].into();
        let want = User { name: "ann".into(), uid: Some("7".into()), groups: names(&["a,b", "c"]), extra };
        assert_eq!(known.read(&headers), Some(want));
    }
}
