//! Keeping credentials current.
//!
//! A renewal runs in a task of its own, so that a request that gives up on it does not waste it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::dial::TlsMaterial;
use super::exec::Exited;
use super::pool::Pool;
use super::{Authorization, ClientError, Endpoint, Trust};

const REREAD_FILES_AFTER: Duration = Duration::from_secs(2);
/// A plugin's credentials are renewed this long before they expire, or with a fifth of their life left.
const RENEW_AHEAD: Duration = Duration::from_mins(1);
/// Even credentials that arrive expired are used for this long, so that a plugin never runs in a tight loop.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
/// Seconds until a plugin may run again, by how often it has lately failed or had its credentials refused.
const PLUGIN_PAUSES: [u64; 5] = [0, 1, 2, 4, 8];
const STRIKES_LAST: Duration = Duration::from_mins(1);

/// What an endpoint's files or plugin gave at one moment.
pub(super) struct Credentials {
    pub tls: TlsMaterial,
    authorization: Option<HeaderValue>,
}

impl Credentials {
    /// Everything but what a plugin supplies. It blocks.
    pub fn read(endpoint: &Endpoint) -> anyhow::Result<Self> {
        let mut tls = TlsMaterial::default();
        if let Trust::Authority(authority) = &endpoint.trust {
            tls.authority = Some(authority.read()?);
        }
        if let Some(identity) = &endpoint.identity {
            tls.identity = Some((identity.certificate.read()?, identity.key.read()?));
        }
        let authorization = match &endpoint.authorization {
            Some(Authorization::Bearer(token)) => Some(header("Bearer", &token.read()?)?),
            Some(Authorization::Basic(pair)) => {
                Some(header("Basic", BASE64_STANDARD.encode(&pair.0).as_bytes())?)
            }
            Some(Authorization::Exec(_)) | None => None,
        };
        Ok(Self { tls, authorization })
    }
}

fn header(scheme: &str, token: &[u8]) -> anyhow::Result<HeaderValue> {
    let token = token.trim_ascii();
    ensure!(!token.is_empty(), "the token is empty");
    let value = HeaderValue::from_bytes(&[scheme.as_bytes(), b" ", token].concat());
    let mut value = value.context("the token holds a line break or a control character")?;
    value.set_sensitive(true);
    Ok(value)
}

/// Credentials, and the connections made with them.
pub(super) struct Session {
    pub authorization: Option<HeaderValue>,
    pub pool: Arc<Pool>,
    tls: TlsMaterial,
    renew_at: Option<Instant>,
    expires_at: Option<Instant>,
}

impl Session {
    fn differs_from(&self, other: &Self) -> bool {
        self.authorization != other.authorization || self.tls != other.tls
    }
}

type Renewal = Shared<BoxFuture<'static, Result<Arc<Session>, ClientError>>>;

pub(super) struct Sessions {
    pub endpoint: Arc<Endpoint>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Arc<Session>>,
    /// The one in progress, or else the last.
    renewal: Option<Renewal>,
    is_renewing: bool,
    paused_until: Option<Instant>,
    strikes: usize,
    has_complained: bool,
}

impl Sessions {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, state: Mutex::default() }
    }

    /// Waits only when there are no credentials, or they have expired.
    pub async fn current(self: &Arc<Self>) -> Result<Arc<Session>, ClientError> {
        let renewal = {
            let mut state = self.state.lock();
            let has_passed = |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now());
            match state.current.clone() {
                Some(session) if !has_passed(session.expires_at) => {
                    if has_passed(session.renew_at) {
                        drop(self.renewal(&mut state, false));
                    }
                    return Ok(session);
                }
                _ => self.renewal(&mut state, false),
            }
        };
        renewal.await
    }

    /// Credentials other than those that the server has just refused, if any can be had.
    pub async fn after_rejection(self: &Arc<Self>, refused: &Arc<Session>) -> Option<Arc<Session>> {
        if self.endpoint.plugin().is_none() && !self.endpoint.uses_files() {
            return None;
        }
        let renewal = {
            let mut state = self.state.lock();
            if let Some(newer) = state.current.clone().filter(|other| other.differs_from(refused)) {
                return Some(newer);
            }
            self.renewal(&mut state, true)
        };
        renewal.await.ok().filter(|other| other.differs_from(refused))
    }

    /// Starts a renewal, unless one is running or it is too soon: then that one's result stands.
    fn renewal(self: &Arc<Self>, state: &mut State, was_refused: bool) -> Renewal {
        let must_wait = state.is_renewing || state.paused_until.is_some_and(|until| Instant::now() < until);
        if let Some(renewal) = state.renewal.clone().filter(|_| must_wait) {
            return renewal;
        }
        let (sessions, previous) = (Arc::clone(self), state.current.clone());
        let task = tokio::spawn(async move {
            let renewed = sessions.renew(previous).await.map(Arc::new);
            sessions.record(renewed.as_ref(), was_refused);
            renewed.map_err(|error| ClientError::Credentials(format!("{error:#}")))
        });
        let result = task
            .map(|joined| joined.unwrap_or_else(|error| Err(ClientError::Credentials(error.to_string()))));
        state.is_renewing = true;
        state.renewal.insert(result.boxed().shared()).clone()
    }

    fn record(&self, renewed: Result<&Arc<Session>, &anyhow::Error>, was_refused: bool) {
        let mut state = self.state.lock();
        let exited = renewed.err().and_then(|error| error.downcast_ref::<Exited>());
        if let Some(Exited { complaint, .. }) = exited.filter(|_| !state.has_complained) {
            tracing::warn!(server = %self.endpoint.server, stderr = %complaint, "a credential plugin failed");
        }
        state.has_complained = exited.is_some();
        let renewed = renewed.ok();
        state.is_renewing = false;
        state.current = renewed.cloned().or(state.current.take());
        if self.endpoint.plugin().is_some() && (renewed.is_none() || was_refused) {
            let is_repeat = state.paused_until.is_some_and(|until| until.elapsed() < STRIKES_LAST);
            state.strikes = if is_repeat { (state.strikes + 1).min(PLUGIN_PAUSES.len() - 1) } else { 0 };
            state.paused_until = Some(Instant::now() + Duration::from_secs(PLUGIN_PAUSES[state.strikes]));
        }
    }

    async fn renew(&self, previous: Option<Arc<Session>>) -> anyhow::Result<Session> {
        let endpoint = Arc::clone(&self.endpoint);
        let mut credentials = if endpoint.uses_files() {
            tokio::task::spawn_blocking(move || Credentials::read(&endpoint)).await??
        } else {
            Credentials::read(&endpoint)?
        };
        let (renew_at, expires_at) = match self.endpoint.plugin() {
            Some(plugin) => {
                let issued = plugin.run(&self.endpoint, credentials.tls.authority.as_deref()).await?;
                credentials.authorization =
                    issued.token.map(|token| header("Bearer", token.as_bytes())).transpose()?;
                credentials.tls.identity = issued.identity;
                let after = |life: Duration| Instant::now() + life.max(SHORTEST_LIFE);
                issued
                    .life
                    .map(|life| (after(life.saturating_sub(RENEW_AHEAD.min(life / 5))), after(life)))
                    .unzip()
            }
            None => (self.endpoint.uses_files().then(|| Instant::now() + REREAD_FILES_AFTER), None),
        };
        let Credentials { tls, authorization } = credentials;
        let pool = match previous {
            Some(previous) if previous.tls == tls => Arc::clone(&previous.pool),
            _ => Arc::new(Pool::new(tls.dialer(&self.endpoint)?)),
        };
        Ok(Session { authorization, pool, tls, renew_at, expires_at })
    }

    pub fn redact(&self, text: &str) -> String {
        let header = self.state.lock().current.as_ref().and_then(|session| session.authorization.clone());
        let token = header.as_ref().and_then(|value| value.to_str().ok()?.split_once(' '));
        token.map_or_else(|| text.to_owned(), |(_, token)| without_token(text, token))
    }
}

/// Looks for the token's start alone, because the text may have been cut in the middle of it.
fn without_token(text: &str, token: &str) -> String {
    let mut pieces = text.split(token.get(..16).unwrap_or(token));
    let before = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(before, |redacted, after| {
        redacted
            + "[hidden]"
            + after.trim_start_matches(|c: char| c.is_ascii_graphic() && !"\"',;()".contains(c))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_hidden_even_when_cut_short() {
        let token = "0123456789abcdefghijklmnop";
        assert_eq!(
            without_token(&format!("bad {token}, \"{}\"", &token[..20]), token),
            "bad [hidden], \"[hidden]\""
        );
    }
}
