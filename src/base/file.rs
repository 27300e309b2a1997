//! Reading and writing small files, with errors that name them.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context;

const MAX_SIZE: u64 = 32 << 20;

/// The bytes of a file, with an error that leaves naming it to the caller.
pub fn read_unnamed(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_SIZE) as usize + 1);
    if file.take(MAX_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_SIZE {
        return Err(io::Error::other(format!("larger than {} MiB", MAX_SIZE >> 20)));
    }
    Ok(bytes)
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    read_unnamed(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces a file in one step, so that no reader sees it half written. Only the owner can read it.
pub fn write_private(path: &Path, contents: &str) -> anyhow::Result<()> {
    let write = || {
        let draft = path.with_added_extension("tmp");
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(contents.as_bytes())?;
        std::fs::rename(draft, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
