//! The manual against the product.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::{Arg, Command};

use crate::support::run;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn row(arg: &Arg) -> String {
    let value =
        arg.get_value_names().filter(|_| arg.get_action().takes_values() && !arg.is_require_equals_set());
    let value = value.map(|names| names.join(" "));
    let short = arg.get_short().map(|short| format!("-{short},"));
    let name: Vec<_> =
        [short, arg.get_long().map(|long| format!("--{long}")), value].into_iter().flatten().collect();
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let (mut sentences, stated) = match help.split_once("[default: ") {
        Some((before, rest)) => {
            let (stated, after) = rest.split_once(']').unwrap();
            (vec![before.to_owned(), after.to_owned()], Some(stated))
        }
        None => (vec![help.clone()], None),
    };
    let given: Vec<_> = arg.get_default_values().iter().map(|value| value.to_string_lossy()).collect();
    // The column holds only what could be typed. A default that is described goes with the meaning.
    let is_literal =
        |text: &str| text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(' ') || text == "true";
    let default = match stated {
        Some(text) if is_literal(text) => text.to_owned(),
        Some(text) => {
            sentences.insert(1, format!("Default: {text}"));
            String::new()
        }
        None => given.join(","),
    };
    let quoted = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
    let has_choices = arg.get_action().takes_values() && !arg.is_hide_possible_values_set();
    let choices = arg.get_possible_values().into_iter().filter(|value| has_choices && !value.is_hide_set());
    let choices: Vec<_> = choices.map(|value| quoted(value.get_name())).collect();
    let sentences =
        sentences.iter().map(|text| text.trim_matches([' ', '.'])).filter(|text| !text.is_empty());
    let meaning: Vec<_> = sentences.map(|text| format!("{}.", text.replace('*', "\\*"))).collect();
    let cells = [quoted(&name.join(" ")), meaning.join(" "), choices.join(", "), quoted(&default)];
    format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

#[test]
fn a_flags_meaning_values_and_default_each_have_their_place() {
    let flag = || Arg::new("x").long("x").value_name("X").action(clap::ArgAction::Set);
    for (arg, want) in [
        (
            flag().help("Which").value_parser(["a", "b"]).default_value("a"),
            "| `--x X` | Which. | `a`, `b` | `a` |",
        ),
        (flag().help("How long [default: 10s]"), "| `--x X` | How long. |  | `10s` |"),
        (
            flag().help("Where [default: the hub]. Or not"),
            "| `--x X` | Where. Default: the hub. Or not. |  |  |",
        ),
        (flag().help("Once").action(clap::ArgAction::SetTrue), "| `--x` | Once. |  |  |"),
    ] {
        assert_eq!(row(&arg), want);
    }
}

fn flags_page(program: &Command) -> String {
    let mut page = "# Flags\n\n<!-- Written by `UPDATE_DOCS=1 cargo test manual`. -->\n\n\
        A switch also takes `=true` or `=false`. `serve` accepts or refuses [other flags of Go adapters](security.md#flags-of-go-adapters).\n"
        .to_owned();
    for command in program.get_subcommands() {
        writeln!(page, "\n## {}\n\n{}.", command.get_name(), command.get_about().unwrap()).unwrap();
        let shown: Vec<_> = command.get_arguments().filter(|arg| !arg.is_hide_set()).collect();
        let mut headings = Vec::new();
        for heading in shown.iter().map(|arg| arg.get_help_heading()) {
            if !headings.contains(&heading) {
                headings.push(heading);
                let title = heading.map(|heading| format!("\n### {heading}\n")).unwrap_or_default();
                let rows: Vec<_> = shown
                    .iter()
                    .filter(|arg| arg.get_help_heading() == heading)
                    .map(|arg| row(arg))
                    .collect();
                writeln!(
                    page,
                    "{title}\n| Flag | Meaning | Values | Default |\n|---|---|---|---|\n{}",
                    rows.join("\n")
                )
                .unwrap();
            }
        }
    }
    page
}

#[test]
fn the_flags_page_is_current() {
    let (path, page) = (root().join("docs/flags.md"), flags_page(&fleet_metrics::cli::definition()));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run UPDATE_DOCS=1 cargo test manual");
}

#[tokio::test]
async fn the_readme_shows_the_demos_real_output() {
    let readme = std::fs::read_to_string(root().join("README.md")).unwrap();
    let shown = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let output = run(&["demo", "--once"]).await.unwrap();
    // A held answer's age depends on the machine, and the time of its last value on the day.
    for piece in shown
        .lines()
        .flat_map(|line| line.split("0s old"))
        .flat_map(|line| line.split("2026-12-26T09:00:00Z"))
    {
        assert!(output.contains(piece), "{piece:?} is not in:\n{output}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let others =
        ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "certs/README.md"].map(|name| root().join(name));
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for page in docs.chain(others).filter(|path| path.extension().is_some_and(|extension| extension == "md"))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target: PathBuf = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == heading)
            };
            let is_sound = target.exists()
                && (heading.is_empty() || has_heading(std::fs::read_to_string(&target).unwrap()));
            assert!(is_sound, "{}: {link}", page.display());
        }
    }
}
