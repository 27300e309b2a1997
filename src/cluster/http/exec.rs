//! Credential plugins: the `exec` section of a kubeconfig.

use std::io::{ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::{Endpoint, Proxy, Trust};
use crate::base::text::printable;
use crate::base::timestamp::Timestamp;
use crate::cluster::kubeconfig::document;

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// A plugin that takes longer is waiting for something, and gives up its place so that it holds up no other.
const SLOT_TIME: Duration = Duration::from_secs(2);
const MAX_OUTPUT: u64 = 1 << 20;
const LONGEST_LIFE: Duration = Duration::from_hours(24 * 30);
/// Cloud plugins are large programs, and a fleet's all run at start-up.
static RUNNING: Semaphore = Semaphore::const_new(16);
/// For a person to find a code, or log in with a browser.
const PROMPT_TIME: Duration = Duration::from_mins(5);
/// So that prompts do not mix. Each plugin that ends before anyone could have typed lets one more run at once.
static PROMPTING: Semaphore = Semaphore::const_new(1);
static HAS_TERMINAL: AtomicBool = AtomicBool::new(false);

/// Lets plugins use the process's terminal, if it has one. The server never does.
pub fn share_terminal() {
    HAS_TERMINAL.store(std::io::stdin().is_terminal(), Ordering::Relaxed);
}

pub fn has_terminal() -> bool {
    HAS_TERMINAL.load(Ordering::Relaxed)
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ExecPlugin {
    pub api_version: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub install_hint: Option<String>,
    /// Its `interactiveMode` is not `Never`.
    pub may_ask: bool,
    /// Set if the plugin wants to be told of the cluster: the cluster's own settings for it, or null.
    pub cluster_config: Option<Value>,
}

/// Arguments and variables often hold secrets.
impl std::fmt::Debug for ExecPlugin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ExecPlugin").field("command", &self.command).finish_non_exhaustive()
    }
}

/// Its message goes to callers, who are not the plugin's owner. So what the plugin printed is for the log alone.
#[derive(Debug, thiserror::Error)]
#[error("failed with {status}")]
pub(super) struct Exited {
    status: ExitStatus,
    pub complaint: String,
}

pub(super) struct Issued {
    pub token: Option<String>,
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    pub life: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: String,
    status: ExecStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl ExecPlugin {
    pub const API_VERSIONS: [&str; 2] =
        ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];

    pub(super) async fn run(&self, endpoint: &Endpoint, authority: Option<&[u8]>) -> anyhow::Result<Issued> {
        let run = async {
            if has_terminal() {
                return self.read(&self.output_in_terminal(&self.request(endpoint, authority)).await?);
            }
            let slot = RUNNING.acquire().await?;
            let request = self.request(endpoint, authority);
            let mut running = pin!(timeout(TIME_LIMIT, self.output(&request)));
            let early = timeout(SLOT_TIME, &mut running).await;
            drop(slot);
            let output = match early {
                Ok(output) => output,
                Err(_) => running.await,
            };
            self.read(&output.map_err(|_| anyhow!("still running after {TIME_LIMIT:?}"))??)
        };
        run.await.with_context(|| format!("plugin {}", self.command.display()))
    }

    fn request(&self, endpoint: &Endpoint, authority: Option<&[u8]>) -> Value {
        let mut spec = json!({"interactive": self.may_ask && has_terminal()});
        if let Some(config) = &self.cluster_config {
            let fields = [
                ("server", json!(endpoint.server.to_string())),
                ("tls-server-name", json!(endpoint.server_name.as_ref().map(|name| name.to_str()))),
                ("insecure-skip-tls-verify", json!((endpoint.trust == Trust::Unverified).then_some(true))),
                ("certificate-authority-data", json!(authority.map(|pem| BASE64_STANDARD.encode(pem)))),
                ("proxy-url", json!(endpoint.proxy.as_ref().map(Proxy::url))),
                ("config", config.clone()),
            ];
            spec["cluster"] = fields.into_iter().filter(|(_, value)| !value.is_null()).collect();
        }
        json!({"kind": "ExecCredential", "apiVersion": self.api_version, "spec": spec})
    }

    fn spawn(
        &self,
        request: &Value,
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> anyhow::Result<Child> {
        let mut command = Command::new(&self.command);
        command
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .env("KUBERNETES_EXEC_INFO", request.to_string());
        prepare(command.stdout(Stdio::piped()).kill_on_drop(true)).spawn().map_err(|error| {
            match error.kind() {
                ErrorKind::NotFound => {
                    anyhow!("not found. {}", self.install_hint.as_deref().unwrap_or("Is it on PATH?"))
                }
                _ => anyhow!(error).context("cannot be started"),
            }
        })
    }

    /// It stays in our process group, since no other may read the terminal.
    async fn output_in_terminal(&self, request: &Value) -> anyhow::Result<Vec<u8>> {
        let _slot = RUNNING.acquire().await?;
        let _turn = if self.may_ask { Some(PROMPTING.acquire().await?) } else { None };
        let (start, input) = (Instant::now(), if self.may_ask { Stdio::inherit() } else { Stdio::null() });
        let (mut child, mut output) = (self.spawn(request, |command| command.stdin(input))?, Vec::new());
        let finished = async {
            read_into(&mut output, child.stdout.take()).await?;
            anyhow::Ok(child.wait().await?)
        };
        let status = timeout(PROMPT_TIME, finished)
            .await
            .map_err(|_| anyhow!("still running after {PROMPT_TIME:?}"))??;
        ensure!(status.success(), "failed with {status}");
        PROMPTING.add_permits(usize::from(self.may_ask && start.elapsed() < SLOT_TIME));
        Ok(output)
    }

    async fn output(&self, request: &Value) -> anyhow::Result<Vec<u8>> {
        let mut child = self
            .spawn(request, |command| command.stdin(Stdio::null()).stderr(Stdio::piped()).process_group(0))?;
        let mut group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let mut complaints = Vec::new();
        // An agent that the plugin leaves running may keep stderr open, so its end is not waited for.
        let (status, output) = tokio::select! {
            biased;
            Err(error) = read_into(&mut complaints, stderr) => return Err(error),
            finished = async {
                let mut output = Vec::new();
                read_into(&mut output, stdout).await?;
                anyhow::Ok((child.wait().await?, output))
            } => finished?,
        };
        group.0 = None;
        if !status.success() {
            let complaint = printable(&self.without_secrets(String::from_utf8_lossy(&complaints).trim()));
            bail!(Exited { status, complaint });
        }
        Ok(output)
    }

    /// Hides the values of its variables, and words long enough to be tokens.
    fn without_secrets(&self, text: &str) -> String {
        let is_secret = |word: &str| {
            word.len() > 40
                || self.env.iter().any(|(_, value)| value.len() >= 8 && word.contains(value.as_str()))
        };
        text.split_whitespace()
            .map(|word| if is_secret(word) { "[hidden]" } else { word })
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn read(&self, output: &[u8]) -> anyhow::Result<Issued> {
        // The parsers' messages could quote the token.
        let printed = document::parse(output).ok().and_then(|printed| serde_json::from_value(printed).ok());
        let ExecCredential { api_version, status } =
            printed.context("printed no valid ExecCredential, in JSON or YAML")?;
        ensure!(api_version == self.api_version, "answered in another version than {}", self.api_version);
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let token = given(status.token);
        let identity = match (given(status.client_certificate_data), given(status.client_key_data)) {
            (Some(certificate), Some(key)) => Some((certificate.into_bytes(), key.into_bytes())),
            (None, None) if token.is_some() => None,
            _ => bail!("gave neither a token nor a certificate with its key"),
        };
        // "Never" is written as the last day of 9999, which is past what a `Timestamp` holds.
        let expiry = given(status.expiration_timestamp).filter(|text| !text.starts_with("9999-"));
        let expiry =
            expiry.map(|text| text.parse::<Timestamp>()).transpose().context("expirationTimestamp")?;
        let expiry = expiry.filter(|expiry| *expiry != Timestamp::GO_ZERO);
        let life = expiry.map(|expiry| expiry.since(Timestamp::now()).min(LONGEST_LIFE));
        // Both times are in whole seconds, so up to one of them has already passed.
        Ok(Issued { token, identity, life: life.map(|life| life.saturating_sub(Duration::from_secs(1))) })
    }
}

async fn read_into(bytes: &mut Vec<u8>, pipe: Option<impl AsyncRead + Unpin>) -> anyhow::Result<()> {
    let length = pipe.context("has no output")?.take(MAX_OUTPUT).read_to_end(bytes).await?;
    ensure!((length as u64) < MAX_OUTPUT, "printed more than {MAX_OUTPUT} bytes");
    Ok(())
}

/// Ends a plugin that is given up on, and what it started.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // It fails only if they have all exited.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn issued(status: &str) -> anyhow::Result<Issued> {
        let api_version = ExecPlugin::API_VERSIONS[0].to_owned();
        let output = format!("apiVersion: {api_version}\r\nkind: ExecCredential\r\nstatus: {status}\r\n");
        let (command, args, env) = Default::default();
        ExecPlugin {
            api_version,
            command,
            args,
            env,
            install_hint: None,
            may_ask: false,
            cluster_config: None,
        }
        .read(output.as_bytes())
    }

    #[test]
    fn yaml_is_read_and_gos_zero_time_never_comes() {
        for (expiry, life) in [
            ("null", None),
            ("0001-01-01T00:00:00Z", None),
            ("0001-01-01T01:00:00+01:00", None),
            ("9999-12-31T23:59:59Z", None),
            ("1970-01-01T00:00:00Z", Some(Duration::ZERO)),
        ] {
            let issued = issued(&format!("{{token: abc, expirationTimestamp: {expiry}}}")).unwrap();
            assert_eq!((issued.token.as_deref(), issued.life), (Some("abc"), life), "{expiry}");
        }
        let refusal = issued("top-secret").err().unwrap().to_string();
        assert!(refusal.contains("no valid ExecCredential") && !refusal.contains("secret"), "{refusal}");
    }
}
