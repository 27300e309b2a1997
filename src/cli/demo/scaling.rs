//! The demo's first part: a replay of a generated day.

use std::io::Write;
use std::path::Path;

use serde_json::json;
use tabwriter::TabWriter;

use crate::cli::replay::write_report;
use crate::scaling::placement::State;
use crate::sim::replay::{Progress, example};

/// By the minute of the day.
const STORY: [(i64, &str); 5] = [
    (238, "A quiet night"),
    (538, "The morning, north's busiest time"),
    (958, "Load has moved to east and west"),
    (1078, "West is lost, and its users go elsewhere"),
    (1198, "West is back"),
];

pub(super) fn show(out: impl Write, report: Option<&Path>) -> anyhow::Result<()> {
    let mut table = TabWriter::new(out).padding(3);
    writeln!(
        table,
        "One HPA scales a FleetWorkload through a generated day, and replicas go where the load is."
    )?;
    writeln!(
        table,
        "The plan and the forecast are the server's own code. The members and the clock are simulated.\n"
    )?;
    let mut rows = vec!["  TIME\tTOTAL\tEAST\tNORTH\tWEST\tWHAT HAS HAPPENED".to_owned()];
    let plain = example(&json!({}), false)?.run(|Progress { second, status, .. }| {
        let Some((minute, event)) = STORY.into_iter().find(|(minute, _)| minute * 60 == second % 86_400)
        else {
            return;
        };
        let cells = status.members.iter().map(|member| match member.state {
            State::Active => member.ready_replicas.to_string(),
            other => format!("{other:?}"),
        });
        let (total, cells) = (status.replicas.unwrap_or_default(), cells.collect::<Vec<_>>().join("\t"));
        rows.push(format!("  {:02}:{:02}\t{total}\t{cells}\t{event}", minute / 60, minute % 60));
    })?;
    writeln!(
        table,
        "{}\n\nEach member also gets a batch of work every hour, and a pod takes three minutes to start.\n",
        rows.join("\n")
    )?;
    let spare = json!({"spare": {"forLossOf": "member", "percent": 75}});
    let both = example(&spare, true)?;
    let outcome = both.run(|_| {})?;
    writeln!(table, "  SCALED BY\tPOD-HOURS\tUNSERVED")?;
    for (side, score) in [
        ("An HPA in each member", plain.all.hpa_in_each_member),
        ("The FleetWorkload", plain.all.fleet),
        ("With a forecast", example(&json!({}), true)?.run(|_| {})?.all.fleet),
        ("With a forecast, and spares for 75%", outcome.all.fleet),
    ] {
        writeln!(table, "  {side}\t{}\t{}", score.pod_hours_text(), score.unserved_text())?;
    }
    table.flush()?;
    report.map_or(Ok(()), |path| write_report(path, &both, &outcome))
}
