//! The JSON of a `MetricValueList`, read in one pass.

use std::borrow::Cow;

use super::pull::{Keys, Parser, Read};
use crate::base::text::quoted;
use crate::model::query::Api;

const KIND: &str = "MetricValueList";

/// The fields of v1beta1 and v1beta2 together. They differ only in where they keep the same things. As in Go, a
/// string that is missing or `null` is empty.
#[derive(Debug, Default, PartialEq)]
pub(super) struct WireItem<'a> {
    pub kind: Cow<'a, str>,
    pub api_version: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub resource_version: Cow<'a, str>,
    pub field_path: Cow<'a, str>,
    pub metric: Cow<'a, str>,
    /// The JSON of a valid `LabelSelector`, or empty.
    pub selector: &'a str,
    pub timestamp: Option<Cow<'a, str>>,
    pub window_seconds: Option<i64>,
    /// As JSON.
    pub value: &'a str,
}

/// Checks the list's type and hands over its items one at a time, so that the first bad one ends the work.
pub(super) fn read<'a>(
    text: &'a str,
    mut each: impl FnMut(&WireItem<'a>) -> Result<(), String>,
) -> Result<(), String> {
    const LIST: Keys<3> = Keys::new(["kind", "apiVersion", "items"]);
    let (mut kind, mut api_version) = Default::default();
    let field = |parser: &mut Parser<'a>, field| match field {
        0 => parser.string().map(|text| kind = text),
        1 => parser.string().map(|text| api_version = text),
        _ => parser.array(|parser| {
            let mut one = WireItem::default();
            item(parser, &mut one)?;
            Ok(each(&one)?)
        }),
    };
    Parser::document(text, |parser| parser.object(&LIST, field).map(drop))?;
    if kind == KIND && Api::Custom.owns(&api_version) {
        return Ok(());
    }
    Err(format!("expected a {KIND}, not {} of {}", quoted(&kind), quoted(&api_version)))
}

fn item<'a>(parser: &mut Parser<'a>, item: &mut WireItem<'a>) -> Read {
    const ITEM: Keys<8> = Keys::new([
        "describedObject",
        "value",
        "metric",
        "timestamp",
        "metricName",
        "selector",
        "windowSeconds",
        "window",
    ]);
    let (mut metric_name, mut outer_selector, mut is_v1beta2) = (Cow::default(), "", false);
    let found = parser.object(&ITEM, |parser, field| match field {
        0 => described_object(parser, item),
        1 => parser.raw(Parser::skip).map(|json| item.value = json),
        2 => parser.nullable(|parser| metric(parser, item)).map(|found| is_v1beta2 = found.is_some()),
        3 => parser.nullable(|parser| parser.string().map(|text| item.timestamp = Some(text))).map(drop),
        4 => parser.string().map(|text| metric_name = text),
        5 => selector(parser).map(|json| outer_selector = json),
        _ => parser.nullable(Parser::integer).map(|seconds| item.window_seconds = seconds),
    })?;
    if !is_v1beta2 {
        (item.metric, item.selector) = (metric_name, outer_selector);
    }
    match found {
        [false, ..] => Err(format!("missing field `{}`", ITEM.names[0]).into()),
        [_, false, ..] => Err(format!("missing field `{}`", ITEM.names[1]).into()),
        [.., true, true] => Err(format!("duplicate field `{}`", ITEM.names[6]).into()),
        _ => Ok(()),
    }
}

fn described_object<'a>(parser: &mut Parser<'a>, item: &mut WireItem<'a>) -> Read {
    const OBJECT: Keys<7> =
        Keys::new(["kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"]);
    let WireItem { kind, namespace, name, uid, api_version, resource_version, field_path, .. } = item;
    let indices = [kind, namespace, name, uid, api_version, resource_version, field_path];
    parser.object(&OBJECT, |parser, field| parser.string().map(|text| *indices[field] = text)).map(drop)
}

fn metric<'a>(parser: &mut Parser<'a>, item: &mut WireItem<'a>) -> Read {
    const METRIC: Keys<2> = Keys::new(["name", "selector"]);
    let field = |parser: &mut Parser<'a>, field| match field {
        0 => parser.string().map(|text| item.metric = text),
        _ => selector(parser).map(|json| item.selector = json),
    };
    parser.object(&METRIC, field).map(drop)
}

/// It is passed on as it is, and one that a client cannot decode would cost it every member's items.
fn selector<'a>(parser: &mut Parser<'a>) -> Read<&'a str> {
    const SELECTOR: Keys<2> = Keys::new(["matchLabels", "matchExpressions"]);
    const EXPRESSION: Keys<3> = Keys::new(["key", "operator", "values"]);
    let expression = |parser: &mut Parser<'a>| {
        let field = |parser: &mut Parser<'a>, field| match field {
            0 | 1 => parser.skip_string(),
            _ => parser.array(Parser::skip_string),
        };
        parser.object(&EXPRESSION, field).map(drop)
    };
    let field = |parser: &mut Parser<'a>, field| match field {
        0 => parser.nullable(|parser| parser.map(Parser::skip_string)).map(drop),
        _ => parser.array(expression),
    };
    let whole = |parser: &mut Parser<'a>| parser.object(&SELECTOR, field).map(drop);
    let json = parser.nullable(|parser| parser.raw(whole));
    json.map(Option::unwrap_or_default).map_err(|error| error.within("a selector"))
}
