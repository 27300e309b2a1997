//! The alerts and the dashboard, against what the server exports.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::ROOT;
use crate::cluster::control_plane::Cluster;
use crate::support::{JOBS, Lab, queue};

/// The PromQL in rules or a dashboard.
fn expressions(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(expressions).collect(),
        Value::Object(fields) if value["type"] == "query" => {
            let query = fields["query"].as_str().unwrap();
            vec![query.strip_prefix("label_values(").unwrap().rsplit_once(',').unwrap().0]
        }
        Value::Object(fields) => {
            value["expr"].as_str().into_iter().chain(fields.values().flat_map(expressions)).collect()
        }
        _ => Vec::new(),
    }
}

/// The words that are left once labels, ranges, functions, operators and numbers are gone.
fn metric_names(expression: &str) -> Vec<String> {
    let mut text = expression.to_owned();
    for (open, close) in [("{", '}'), ("[", ']'), (" by (", ')')] {
        while let Some((before, after)) = text.split_once(open) {
            text = format!("{before}{}", after.split_once(close).unwrap().1.trim_start());
        }
    }
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_:(".contains(c));
    let words = words.filter_map(|word| word.rsplit('(').next());
    let is_name =
        |word: &&str| word.starts_with(char::is_alphabetic) && !["and", "or", "unless"].contains(word);
    words.filter(is_name).map(str::to_owned).collect()
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn the_alerts_and_the_dashboard_name_only_metrics_that_are_exported() {
    let lab = Lab::new();
    let (east, hub) = (lab.member(queue("30")), Cluster::hub(&lab).await);
    // A tenant has a series only once it has been refused, so there is no room to hold its answer.
    let server =
        hub.serve(&lab, &[&lab.set_members(&[lab.context("east", &east)]), "--max-held-size=1"]).await;
    server.until_whole(JOBS, "30").await;
    let scrape = server.scrape().await;
    // A workload's own gauges have no series here, where there is no workload.
    let lines = scrape
        .lines()
        .map(|line| line.strip_prefix("# TYPE ").filter(|rest| rest.ends_with(" gauge")).unwrap_or(line));
    let exported: BTreeSet<_> = lines.filter_map(|line| line.split(['{', ' ']).next()).collect();

    let mut rules = Vec::new();
    for file in ["alerts.yaml", "dashboard.json"] {
        let text = std::fs::read_to_string(format!("{ROOT}/apiservice/monitoring/{file}")).unwrap();
        let document: Value = serde_saphyr::from_str(&text).unwrap();
        let expressions = expressions(&document);
        assert!(!expressions.is_empty(), "{file}");
        for expression in expressions {
            let names = metric_names(expression);
            assert!(!names.is_empty(), "{file} has no metric in {expression}");
            for name in names {
                assert!(exported.contains(&*name), "{file} names {name}, which is not exported");
            }
            rules.push(json!({"record": "parsed", "expr": expression.replace("$__rate_interval", "5m")}));
        }
    }
    // Nothing else parses the dashboard's queries.
    let file = hub.path("rules.json");
    std::fs::write(&file, json!({"groups": [{"name": "all", "rules": rules}]}).to_string()).unwrap();
    hub.shell(&format!("promtool check rules --lint=none {}", file.display())).await.unwrap();
}
