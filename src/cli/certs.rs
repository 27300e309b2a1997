//! `fleet-metrics certs`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::base::label;
use crate::cluster::pki::{Authority, Pair};

const DAY: Duration = Duration::from_hours(24);
const AUTHORITY_DAYS: u32 = 3650;

#[derive(clap::Args)]
pub(super) struct Flags {
    /// Where to write ca.crt, ca.key, tls.crt and tls.key
    #[arg(long, short, value_name = "DIR", default_value = "pki")]
    out_dir: PathBuf,
    /// The Service that the APIServices point at
    #[arg(long, default_value = "fleet-metrics", value_parser = dns_label)]
    service: String,
    /// That Service's namespace
    #[arg(long, short, default_value = "fleet-metrics", value_parser = dns_label)]
    namespace: String,
    /// Another DNS name or IP address to serve under; repeatable
    #[arg(long, value_parser = host)]
    host: Vec<String>,
    /// How long the serving certificate lasts. The CA lasts ten years
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u32).range(1..=AUTHORITY_DAYS.into()))]
    days: u32,
    /// Replace tls.crt and tls.key, signing with the CA in the directory, so that the APIServices need no change
    #[arg(long)]
    renew: bool,
}

fn dns_label(text: &str) -> Result<String, &'static str> {
    label::is_namespace(text)
        .then(|| text.to_owned())
        .ok_or("only lower-case letters, digits and inner hyphens")
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_valid = rustls::pki_types::ServerName::try_from(text.strip_prefix("*.").unwrap_or(text)).is_ok();
    is_valid.then(|| text.to_owned()).ok_or("not a DNS name or IP address")
}

pub(super) fn run(flags: &Flags) -> anyhow::Result<()> {
    let Flags { out_dir, service, namespace, .. } = flags;
    let authority = if flags.renew {
        Pair::read(&out_dir.join("ca"))
            .and_then(Authority::from_pair)
            .context("--renew needs ca.crt and ca.key")?
    } else {
        for path in ["ca.crt", "ca.key", "tls.crt", "tls.key"].map(|name| out_dir.join(name)) {
            ensure!(!path.exists(), "{} exists: pass --renew, or another --out-dir", path.display());
        }
        std::fs::create_dir_all(out_dir).with_context(|| format!("cannot create {}", out_dir.display()))?;
        let authority = Authority::new("fleet-metrics CA", DAY * AUTHORITY_DAYS)?;
        authority.pair().write(&out_dir.join("ca"))?;
        authority
    };
    let mut hosts =
        vec![format!("{service}.{namespace}.svc"), format!("{service}.{namespace}.svc.cluster.local")];
    hosts.extend_from_slice(&flags.host);
    authority.server(&hosts, DAY * flags.days)?.write(&out_dir.join("tls"))?;
    let written = if flags.renew { "tls.crt and tls.key" } else { "ca.crt, ca.key, tls.crt and tls.key" };
    writeln!(std::io::stdout(), "Wrote {written} in {}, for {}.", out_dir.display(), hosts.join(", "))?;
    Ok(())
}
