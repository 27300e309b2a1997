//! Certificate and CA files that are applied again when they change.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tracing::{info, warn};

use crate::file;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Applies the files' contents now, and returns the task that goes on doing so. Later errors keep what was applied.
pub fn apply_and_follow<const N: usize>(
    paths: [PathBuf; N],
    apply: impl Fn(&[Vec<u8>; N]) -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<impl Future<Output = anyhow::Result<()>>> {
    let files = paths.each_ref().map(|path| path.display().to_string()).join(" and ");
    let mut seen = read(&paths);
    apply(seen.as_ref().map_err(|cause| anyhow::anyhow!("{cause}"))?).with_context(|| files.clone())?;
    Ok(async move {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let paths = paths.clone();
            let latest = tokio::task::spawn_blocking(move || read(&paths)).await?;
            if latest == seen {
                continue;
            }
            seen = latest;
            match seen
                .as_ref()
                .map_err(String::clone)
                .and_then(|now| apply(now).map_err(|e| format!("{e:#}")))
            {
                Ok(()) => info!(%files, "reloaded"),
                Err(cause) => warn!(%files, %cause, "cannot reload; the last good contents stay"),
            }
        }
    })
}

fn read<const N: usize>(paths: &[PathBuf; N]) -> Result<[Vec<u8>; N], String> {
    let mut contents = [const { Vec::new() }; N];
    for (bytes, path) in contents.iter_mut().zip(paths) {
        *bytes = file::read(path).map_err(|error| format!("{error:#}"))?;
    }
    Ok(contents)
}
