//! One consistent look at a file, or at the files of a directory.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::file;

/// In a mounted Secret or ConfigMap, the link to the directory with the current files.
const MOUNT_LINK: &str = "..data";
/// What editors and half-finished copies leave behind.
const LEFTOVERS: [&str; 5] = ["~", ".swp", ".tmp", ".bak", ".lock"];
const ATTEMPTS: usize = 3;

pub(super) type Contents = BTreeMap<PathBuf, Found>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Found {
    File(Arc<[u8]>),
    Unreadable(String),
    /// A directory, which is not searched, or a pipe or device, which would block a read.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Scan {
    File(Arc<[u8]>),
    Directory(Contents),
    Unreadable(String),
}

pub(super) fn scan(path: &Path) -> Scan {
    let scanned = if path.is_dir() {
        let mut attempts = std::iter::repeat_with(|| directory(path)).take(ATTEMPTS);
        let steady = attempts.find_map(Result::transpose);
        steady.unwrap_or_else(|| Err(io::Error::other("it keeps changing"))).map(Scan::Directory)
    } else {
        file::read_unnamed(path).map(|bytes| Scan::File(bytes.into()))
    };
    scanned.unwrap_or_else(|error| Scan::Unreadable(error.to_string()))
}

/// `None` if the kubelet swapped the mount meanwhile, which may have mixed old and new files or hidden some.
fn directory(path: &Path) -> io::Result<Option<Contents>> {
    let mount_target = || std::fs::read_link(path.join(MOUNT_LINK)).ok();
    let before = mount_target();
    let contents = files(&before.as_ref().map_or_else(|| path.to_owned(), |target| path.join(target)), path);
    if mount_target() == before { contents.map(Some) } else { Ok(None) }
}

/// The files in `actual`, under the paths that they have in `shown`.
fn files(actual: &Path, shown: &Path) -> io::Result<Contents> {
    let mut contents = Contents::new();
    for entry in std::fs::read_dir(actual)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || LEFTOVERS.iter().any(|ending| name.ends_with(ending)) {
            continue;
        }
        let found = if std::fs::metadata(entry.path()).is_ok_and(|about| !about.is_file()) {
            Found::Other
        } else {
            match file::read_unnamed(&entry.path()) {
                Ok(bytes) => Found::File(bytes.into()),
                Err(error) if error.kind() == ErrorKind::NotFound && !entry.path().is_symlink() => continue,
                Err(error) => Found::Unreadable(error.to_string()),
            }
        };
        contents.insert(shown.join(entry.file_name()), found);
    }
    Ok(contents)
}
