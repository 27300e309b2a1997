//! Certificate and CA files that are applied again when they change.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tracing::{info, warn};

use crate::base::file;
use crate::runtime::{Next, Singleton, threads};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloader<const N: usize, F> {
    paths: [PathBuf; N],
    apply: F,
    seen: Result<[Vec<u8>; N], String>,
}

impl<const N: usize, F: Fn(&[Vec<u8>; N]) -> anyhow::Result<()>> Reloader<N, F> {
    /// Applies the files' contents now. Later errors keep what was applied.
    pub fn start(paths: [PathBuf; N], apply: F) -> anyhow::Result<Self> {
        let reloader = Self { seen: read(&paths), paths, apply };
        reloader.apply_seen().map(|()| reloader)
    }

    fn apply_seen(&self) -> anyhow::Result<()> {
        (self.apply)(self.seen.as_ref().map_err(|cause| anyhow!("{cause}"))?).with_context(|| self.names())
    }

    fn names(&self) -> String {
        self.paths.each_ref().map(|path| path.display().to_string()).join(" and ")
    }
}

impl<const N: usize, F: Fn(&[Vec<u8>; N]) -> anyhow::Result<()> + Send> Singleton for Reloader<N, F> {
    const NEEDS_LEADER: bool = false;

    /// A broken file is no error of the loop's: a back-off would delay the mended one.
    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let paths = self.paths.clone();
        let latest = threads::blocking(move || read(&paths)).await?;
        if latest != self.seen {
            self.seen = latest;
            match self.apply_seen() {
                Ok(()) => info!(files = %self.names(), "reloaded"),
                Err(error) => {
                    warn!(cause = %format_args!("{error:#}"), "cannot reload; the last good contents stay");
                }
            }
        }
        Ok(Next::After(POLL_INTERVAL))
    }
}

fn read<const N: usize>(paths: &[PathBuf; N]) -> Result<[Vec<u8>; N], String> {
    let mut contents = [const { Vec::new() }; N];
    for (bytes, path) in contents.iter_mut().zip(paths) {
        *bytes = file::read(path).map_err(|error| format!("{error:#}"))?;
    }
    Ok(contents)
}
