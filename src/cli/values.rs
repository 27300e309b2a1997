//! Flag values, spelled as Go programs spell them.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction};

use crate::base::duration;
use crate::base::quantity::Quantity;

pub(super) trait GoArg {
    /// `--flag`, or `--flag=false`.
    fn go_bool(self) -> Self;
    /// Manifests pass `--flag=` for a path that is not set. Read it with [`given`].
    fn go_path(self) -> Self;
}

impl GoArg for Arg {
    fn go_bool(self) -> Self {
        let optional_value =
            self.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
        let defaults =
            optional_value.default_missing_value("true").default_value("false").hide_default_value(true);
        defaults.value_parser(BoolishValueParser::new()).hide_possible_values(true)
    }

    fn go_path(self) -> Self {
        self.value_name("PATH").value_parser(OsStringValueParser::new().map(PathBuf::from))
    }
}

pub(super) fn given(path: Option<&PathBuf>) -> Option<&Path> {
    path.map(PathBuf::as_path).filter(|path| !path.as_os_str().is_empty())
}

/// `--flag=` is the empty list.
pub(super) fn list(values: &[String]) -> Vec<String> {
    values.iter().filter(|value| !value.is_empty()).cloned().collect()
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, String> {
    let parsed = duration::parse(text).map_err(|error| error.to_string())?;
    if parsed.is_zero() { Err("must be more than zero".into()) } else { Ok(parsed) }
}

pub(super) fn size(text: &str) -> Result<usize, String> {
    const LARGEST: usize = isize::MAX as usize / 8;
    let bytes = text.parse().ok().and_then(Quantity::to_count).filter(|bytes| (1..LARGEST).contains(bytes));
    bytes.ok_or_else(|| "not a size such as 512Ki or 32Mi".into())
}

/// `HOST:PORT`, `:PORT`, or `0` for none.
#[derive(Clone, Copy, Debug)]
pub(super) struct BindAddress(pub Option<SocketAddr>);

impl std::str::FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if matches!(text, "" | "0") {
            return Ok(Self(None));
        }
        // `$(POD_IP):8080` gives an IPv6 address without brackets.
        let resolved = text.rsplit_once(':').and_then(|(host, port)| {
            let host = if host.is_empty() { "0.0.0.0" } else { host.trim_matches(['[', ']']) };
            (host, port.parse().ok()?).to_socket_addrs().ok()?.next()
        });
        resolved.map(|address| Self(Some(address))).ok_or("not an address such as :8080 or 127.0.0.1:8080")
    }
}
