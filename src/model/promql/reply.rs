//! The reply to an instant query.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::model::answer::Failure;

/// In Prometheus's warnings about an expression that leave every series in. Any other may say that data is missing.
const HARMLESS: [&str; 5] = [
    "is not a counter",
    "is not a gauge",
    "value should be between",
    "conflicting counter resets",
    "is ineffective",
];
/// In its notes, which say nothing else of missing data.
const DROPPED: [&str; 2] = ["ignored histogram", "incompatible sample types"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    status: String,
    #[serde(borrow)]
    data: Option<Data<'a>>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    infos: Option<Vec<String>>,
    /// VictoriaMetrics's.
    is_partial: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    result_type: String,
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Series {
    /// A native histogram has none.
    value: Option<Point>,
}

#[derive(Deserialize)]
struct Point(IgnoredAny, String);

/// One series of a range query. Its points are in seconds since 1970, and those that are no numbers are left out.
pub struct Labelled {
    pub labels: BTreeMap<String, String>,
    pub points: Vec<(f64, f64)>,
}

pub fn matrix(body: &[u8]) -> Result<Vec<Labelled>, Failure> {
    #[derive(Deserialize)]
    struct Range<'a> {
        #[serde(default)]
        metric: BTreeMap<String, String>,
        #[serde(borrow)]
        values: Vec<(f64, &'a str)>,
    }
    let Data { result_type, result } = whole_result(body)?;
    if result_type != "matrix" {
        return Err(Failure::invalid("it is no result of a range query"));
    }
    let all: Option<Vec<Range<'_>>> = serde_json::from_str(result.get()).map_err(Failure::invalid)?;
    let point =
        |(at, text): (f64, &str)| Some((at, text.parse().ok().filter(|value: &f64| value.is_finite())?));
    let read = |Range { metric, values }| Labelled {
        labels: metric,
        points: values.into_iter().filter_map(point).collect(),
    };
    Ok(all.into_iter().flatten().map(read).collect())
}

fn whole_result(body: &[u8]) -> Result<Data<'_>, Failure> {
    let reply: Reply<'_> = serde_json::from_slice(body).map_err(Failure::invalid)?;
    let Some(data) = reply.data.filter(|_| reply.status == "success") else {
        return Err(Failure::invalid(reply.error.as_deref().unwrap_or("it is no result of a query")));
    };
    let says = |text: &str, phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let is_harmless = |text: &str| {
        text.starts_with("PromQL info") || text.starts_with("PromQL warning") && says(text, &HARMLESS)
    };
    let warnings = reply.warnings.iter().flatten().filter(|text| says(text, &DROPPED) || !is_harmless(text));
    if let Some(warning) =
        warnings.chain(reply.infos.iter().flatten().filter(|text| says(text, &DROPPED))).next()
    {
        return Err(Failure::invalid(format_args!("it may be partial: {warning}")));
    }
    if reply.is_partial == Some(true) {
        return Err(Failure::invalid("it is partial"));
    }
    Ok(data)
}

/// The sum of a vector, or a scalar. `None` for an empty vector.
pub fn sample(body: &[u8]) -> Result<Option<f64>, Failure> {
    let Data { result_type, result } = whole_result(body)?;
    let series: Option<Vec<Series>> = match result_type.as_str() {
        "vector" => serde_json::from_str(result.get()),
        "scalar" => serde_json::from_str(result.get()).map(|point| Some(vec![Series { value: Some(point) }])),
        _ => return Err(Failure::invalid("its result is neither a vector nor a scalar")),
    }
    .map_err(Failure::invalid)?;
    series.into_iter().flatten().try_fold(None, |sum, series| Ok(Some(sum.unwrap_or(0.0) + series.number()?)))
}

impl Series {
    fn number(self) -> Result<f64, Failure> {
        let Point(_, text) =
            self.value.ok_or_else(|| Failure::invalid("a series is a histogram, not a number"))?;
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| Failure::invalid(format_args!("the expression's value is {text}")))
    }
}

/// What Prometheus says in a reply that is no 200.
pub fn error_message(body: &[u8]) -> Option<String> {
    serde_json::from_slice::<Reply<'_>>(body).ok()?.error
}
