//! A replay as one page that needs no network. Names stay out of the plots, and are escaped where they appear.

use std::fmt::Write;
use std::ops::Range;

use html_escape::encode_text;
use k8s_openapi::jiff::Timestamp;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::outcome::{Course, Point};
use super::{Outcome, Scenario};
use crate::base::duration::age;

const LOAD: RGBColor = RGBColor(203, 213, 225);
/// Of the fleet, and of an HPA in each member.
const SIDES: [RGBColor; 2] = [RGBColor(37, 99, 235), RGBColor(234, 138, 12)];
const LOST: RGBColor = RGBColor(254, 226, 226);
const FAILED_OVER: RGBColor = RGBColor(220, 38, 38);
const INK: RGBColor = RGBColor(107, 114, 128);
/// With more members than this, their plots are side by side.
const FEW: usize = 4;
/// The height of the strips that show unserved load.
const STRIP: u32 = 30;
const LABEL_WIDTH: u32 = 62;

fn date(second: i64, format: &str) -> String {
    Timestamp::from_second(second).map(|at| at.strftime(format).to_string()).unwrap_or_default()
}

/// Round times, no more than `most`.
fn marks(seconds: &Range<i64>, most: i64) -> (Vec<i64>, &'static str) {
    let (length, minutes) =
        (seconds.end - seconds.start, [1, 5, 10, 30, 60, 120, 180, 360, 720, 1440, 2880, 5760, 10_080]);
    let fitting = minutes.into_iter().map(|minutes| minutes * 60).find(|step| length / step < most);
    let step = fitting.unwrap_or((length / most / 86_400 + 1) * 86_400);
    let format = match step {
        86_400.. => "%b %-d",
        _ if length > 86_400 => "%a %H:%M",
        _ => "%H:%M",
    };
    (((seconds.start + step - 1) / step..=seconds.end / step).map(|count| count * step).collect(), format)
}

fn amount(value: f64) -> String {
    let (scaled, suffix) = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(unit, _)| value >= *unit)
        .map_or((value, ""), |(unit, suffix)| (value / unit, suffix));
    format!("{}{suffix}", (scaled * 1000.0).round() / 1000.0)
}

/// Each point with the time that it stands for.
fn spans<'a>(
    points: &'a [Point],
    seconds: &'a Range<i64>,
) -> impl Iterator<Item = (Range<i64>, &'a Point)> + Clone {
    let at =
        move |index: i64| seconds.start + (seconds.end - seconds.start) * index / points.len().max(1) as i64;
    (0..).zip(points).map(move |(index, point)| (at(index)..at(index + 1), point))
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

fn draw_load(area: &Area<'_>, points: &[Point], seconds: &Range<i64>) -> anyhow::Result<()> {
    let top =
        points.iter().flat_map(|it| [it.load, it.capacity[0], it.capacity[1]]).fold(1e-3, f64::max).min(1e30)
            * 1.08;
    let (times, format) = marks(seconds, i64::from(area.dim_in_pixel().0 / 90));
    let mut chart = ChartBuilder::on(area)
        .margin_top(8)
        .margin_right(24)
        .x_label_area_size(24)
        .y_label_area_size(LABEL_WIDTH)
        .build_cartesian_2d(seconds.clone().with_key_points(times), 0.0..top)?;
    let all = spans(points, seconds);
    let band = |(span, _): (Range<i64>, _), from, colour: RGBColor| {
        Rectangle::new([(span.start, from), (span.end, top)], colour.filled())
    };
    chart.draw_series(all.clone().filter(|(_, it)| it.is_lost).map(|it| band(it, 0.0, LOST)))?;
    chart.draw_series(
        all.clone().filter(|(_, it)| it.is_failed_over).map(|it| band(it, top * 0.975, FAILED_OVER)),
    )?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.07))
        .axis_style(LOAD)
        .y_labels(5)
        .label_style(("sans-serif", 15).into_font().color(&INK))
        .x_label_formatter(&|second| date(*second, format))
        .y_label_formatter(&|value| amount(*value))
        .draw()?;
    let line = |of: &dyn Fn(&Point) -> f64| -> Vec<_> {
        all.clone().map(|(span, it)| (span.start.midpoint(span.end), of(it))).collect()
    };
    chart.draw_series(AreaSeries::new(line(&|it| it.load), 0.0, LOAD.mix(0.8)))?;
    for side in [1, 0] {
        chart.draw_series(LineSeries::new(line(&|it| it.capacity[side]), SIDES[side].stroke_width(1)))?;
    }
    Ok(())
}

/// A strip for each side, on one scale. The least shortfall is still seen.
fn draw_shortfalls(area: &Area<'_>, points: &[Point], seconds: &Range<i64>) -> anyhow::Result<()> {
    let most = points.iter().flat_map(|it| it.shortfall).fold(f64::MIN_POSITIVE, f64::max);
    area.draw_text("unserved", &("sans-serif", 14).into_font().color(&INK), (0, 22))?;
    for (side, strip) in area.split_evenly((2, 1)).iter().enumerate() {
        let mut chart = ChartBuilder::on(strip)
            .margin_top(2)
            .margin_left(LABEL_WIDTH)
            .margin_right(24)
            .build_cartesian_2d(seconds.clone(), 0.0..1.0)?;
        chart.plotting_area().fill(&SIDES[side].mix(0.06))?;
        let short = spans(points, seconds).filter(|(_, it)| it.shortfall[side] > 0.0);
        chart.draw_series(short.map(|(span, it)| {
            Rectangle::new(
                [(span.start, 0.0), (span.end, (it.shortfall[side] / most).max(0.08))],
                SIDES[side].filled(),
            )
        }))?;
    }
    Ok(())
}

fn plot(course: &Course, seconds: &Range<i64>, (width, height): (u32, u32)) -> anyhow::Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (width, height + 2 * STRIP)).into_drawing_area();
        let (above, below) = area.split_vertically(height);
        draw_load(&above, &course.points, seconds)?;
        draw_shortfalls(&below, &course.points, seconds)?;
        area.present()?;
    }
    Ok(svg)
}

pub fn report(
    scenario: &Scenario,
    outcome @ Outcome { all, members, notes, seconds }: &Outcome,
) -> anyhow::Result<String> {
    let (mut page, name) = (include_str!("report.html").to_owned(), encode_text(&scenario.manifests.name));
    let [from, to] = [seconds.start, seconds.end].map(|second| date(second, "%Y-%m-%d %H:%M"));
    writeln!(page, "<title>Replay of {name}</title>\n<h1>Replay of {name}</h1>")?;
    writeln!(page, "<p class=quiet>{from} to {to} UTC. Members: {}.</p>", members.len())?;
    writeln!(
        page,
        "<p class=lead>{}</p>\n<table><tr><th><th>Pod-hours<th>Unserved load",
        outcome.sentence()
    )?;
    for (side, score) in [("FleetWorkload", all.fleet), ("An HPA in each member", all.hpa_in_each_member)] {
        writeln!(page, "<tr><th>{side}<td>{}<td>{}", score.pod_hours_text(), score.unserved_text())?;
    }
    write!(page, "</table>\n<h2>Load and ready capacity of the whole fleet</h2>\n<p class=key>")?;
    let key = [
        ("Load", LOAD),
        ("FleetWorkload", SIDES[0]),
        ("An HPA in each member", SIDES[1]),
        ("A member is lost", LOST),
        ("Failed over", FAILED_OVER),
    ];
    for (meaning, RGBColor(red, green, blue)) in
        key.into_iter().take(if scenario.outages.is_empty() { 3 } else { 5 })
    {
        write!(page, "<span><i style='background: rgb({red} {green} {blue})'></i>{meaning}</span> ")?;
    }
    writeln!(page, "</p>\n{}", plot(all, seconds, (1100, 300))?)?;
    let (class, size) = if members.len() > FEW { ("many", (540, 150)) } else { ("few", (1100, 170)) };
    writeln!(page, "<h2>Each member</h2>\n<div class={class}>")?;
    for member @ Course { name, fleet, hpa_in_each_member: alone, .. } in members {
        let [ours, theirs] = [fleet, alone].map(|score| score.unserved_text());
        let [our_cost, their_cost] = [fleet, alone].map(|score| score.pod_hours_text());
        let scores = format!("unserved {ours} against {theirs}, pod-hours {our_cost} against {their_cost}");
        writeln!(
            page,
            "<section><h3>{} <span>{scores}</span></h3>\n{}</section>",
            encode_text(name),
            plot(member, seconds, size)?
        )?;
    }
    writeln!(
        page,
        "</div>\n<h2>How to read this</h2>\n<p class=quiet>This is a simulation of an HPA on the metric {}. A pod takes {} to start, and can \
         serve {} times its target. The metric is {} late. Each point shows the peak load of its stretch of time, and the \
         capacity just then. The bars show the most that was unserved in it. One member's spare capacity does not serve \
         another's load, so bars can show while the fleet's capacity is above its load.</p>",
        encode_text(&scenario.manifests.metric),
        age(scenario.start_up),
        scenario.capacity,
        age(scenario.delay),
    )?;
    for note in notes {
        writeln!(page, "<p class=quiet>Note: {}</p>", encode_text(note))?;
    }
    Ok(page)
}
