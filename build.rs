//! Finds the commit that is being built, for `--version`.

use std::path::Path;
use std::process::Command;

/// For a build that has no repository, such as the Dockerfile's.
const VARIABLE: &str = "FLEET_METRICS_COMMIT";

fn main() {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let given = std::env::var(VARIABLE).ok().filter(|commit| !commit.is_empty());
    let commit = given.or_else(of_package).or_else(of_checkout);
    match commit {
        Some(commit) if !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            println!("cargo::error={commit:?} is not the hash of a commit: check {VARIABLE}");
        }
        commit => println!("cargo::rustc-env=COMMIT={}", commit.as_deref().unwrap_or("unknown commit")),
    }
}

/// `cargo package` records it.
fn of_package() -> Option<String> {
    let record = std::fs::read_to_string(".cargo_vcs_info.json").ok()?;
    println!("cargo::rerun-if-changed=.cargo_vcs_info.json");
    Some(record.split_once("\"sha1\"")?.1.split('"').nth(1)?.to_owned())
}

/// The repository is named, or git would take that of any project which has a copy of ours inside it.
fn of_checkout() -> Option<String> {
    let git = |args: &[&str]| {
        let output = Command::new("git").arg("--git-dir=.git").args(args).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let branch = git(&["symbolic-ref", "--quiet", "HEAD"]);
    // A branch that is packed has no file, but its next commit shows in the log.
    for name in ["HEAD", "logs/HEAD"].into_iter().chain(branch.as_deref()) {
        if let Some(path) = git(&["rev-parse", "--git-path", name]).filter(|path| Path::new(path).exists()) {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["rev-parse", "HEAD"])
}
