//! The wings of `src/` import only from those below them.

use std::path::Path;

/// From the top down, as in `docs/architecture.md`.
const WINGS: [&str; 12] = [
    "cli",
    "admin",
    "sim",
    "server",
    "controllers",
    "providers",
    "fleet",
    "runtime",
    "cluster",
    "scaling",
    "model",
    "base",
];

/// The wings above its own that the file at `path`, below `src/`, names.
fn upward_imports(path: &Path, source: &str) -> Vec<&'static str> {
    let own = path.iter().next().unwrap();
    let above = &WINGS[..WINGS.iter().position(|wing| own == *wing).expect("a file is in no wing")];
    let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let paths = roots.iter().flat_map(|root| source.split(root.as_str()).skip(1));
    let heads: Vec<_> = paths.flat_map(first_segments).collect();
    above.iter().copied().filter(|wing| heads.contains(wing)).collect()
}

/// `a` for `a::b`, and `a` and `c` for `{a::{b}, c}`.
fn first_segments(path: &str) -> Vec<&str> {
    fn word(text: &str) -> &str {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    }
    if !path.starts_with('{') {
        return vec![word(path)];
    }
    let (mut depth, mut heads) = (0, Vec::new());
    for (at, c) in path.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (0, _) => break,
            (1, '{' | ',') => heads.push(word(&path[at + 1..])),
            _ => {}
        }
    }
    heads
}

#[test]
fn no_import_runs_upwards() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let pattern = format!("{}/**/*.rs", glob::Pattern::escape(root.to_str().unwrap()));
    let files: Vec<_> = glob::glob(&pattern).unwrap().map(Result::unwrap).collect();
    assert!(files.len() > WINGS.len());
    for file in files.iter().filter(|file| !["lib.rs", "main.rs"].iter().any(|top| **file == root.join(top)))
    {
        let found =
            upward_imports(file.strip_prefix(&root).unwrap(), &std::fs::read_to_string(file).unwrap());
        assert!(found.is_empty(), "{} imports from {found:?}", file.display());
    }
}

#[test]
fn the_server_knows_no_controller_and_scaling_neither_waits_nor_reads_a_clock() {
    for (wing, barred) in
        [("server", &["controllers::"][..]), ("scaling", &["::now()", ".elapsed()", "async ", "tokio::"])]
    {
        let pattern = format!("{}/src/{wing}/**/*.rs", glob::Pattern::escape(env!("CARGO_MANIFEST_DIR")));
        let files: Vec<_> = glob::glob(&pattern).unwrap().map(Result::unwrap).collect();
        assert!(!files.is_empty());
        for file in files.iter().filter(|file| {
            !file.strip_prefix(env!("CARGO_MANIFEST_DIR")).unwrap().to_str().unwrap().contains("tests")
        }) {
            let source = std::fs::read_to_string(file).unwrap();
            let code = source.split("#[cfg(test)]").next().unwrap();
            assert_eq!(barred.iter().find(|text| code.contains(**text)), None, "{}", file.display());
        }
    }
}

#[test]
fn an_upward_import_is_seen_however_it_is_spelt() {
    for (path, source, want) in [
        ("model/a.rs", "use crate::fleet::Fleet;", &["fleet"][..]),
        ("model/a.rs", "use crate::{base::{cli, x}, server};", &["server"]),
        ("model/a/mod.rs", "let a = super::super::cluster::b();", &["cluster"]),
        ("model/a/b.rs", "use super::super::cluster; use crate::base::cli;", &[]),
    ] {
        assert_eq!(upward_imports(Path::new(path), source), want, "{source}");
    }
}
