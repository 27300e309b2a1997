use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::base::testing::seeded;

fn tenancy(label: &str) -> Tenancy {
    Tenancy { label: label.parse().unwrap(), ..Tenancy::default() }
}

fn confined(text: &str) -> Result<String, String> {
    let confined = Confined::new(text, &tenancy("ns"), "shop");
    confined.map(|confined| confined.0).map_err(|refused| refused.0)
}

#[test]
fn every_selector_is_confined_and_nothing_else_changes() {
    for (text, wanted) in [
        ("up", "up{NS}"),
        ("up{ns='shop'}", "up{NS}"),
        ("up{ns=~'.+'}", r#"up{NS,ns=~".+"}"#),
        ("sum(rate(a{job='web'}[1m] offset 5m))", r#"sum(rate(a{job="web",NS}[1m] offset 5m))"#),
        ("topk(scalar(a), b)", "topk(scalar(a{NS}), b{NS})"),
        ("max_over_time((-a + b @ 100)[1h:30s])", "max_over_time((-a{NS} + b{NS} @ 100.000)[1h:30s])"),
        ("sum by () (a) # note\r\n / ignoring () b", "sum(a{NS}) / b{NS}"),
        ("a * ignoring () group_left b", "a{NS} * ignoring (__name__) group_left () b{NS}"),
        ("a and on () b or vector(0)", "a{NS} and on () b{NS} or vector(0)"),
        (r#"{"http.requests"}"#, r#"{__name__="http.requests",NS}"#),
        (r#"a{b=`"} or c{d="\`}"#, r#"a{b="\"} or c{d=\"\\",NS}"#),
        (r#"a{b=~`\Q"\E/{id}é`,c!~""}"#, r#"a{b=~"\\Q\"\\E/{id}é",c!~"",NS}"#),
        (r"a{b=~`(\w{900}){900}`}", r#"a{b=~"(\\w{900}){900}",NS}"#),
        ("absent((a)) + absent(-b)", r#"absent((a{ns=~"shop"})) + absent(-b{NS})"#),
        (
            "absent_over_time(a[1m]) + absent(b{ns='shop'})",
            r#"absent_over_time(a{ns=~"shop"}[1m]) + absent(b{NS})"#,
        ),
        ("a{exported_ns='shop',ns='ingress'} / b", r#"a{exported_NS,ns="ingress"} / b{NS}"#),
        (
            "a{exported_ns='bank',ns='shop'} / b{exported_ns=''}",
            r#"a{exported_ns="bank",NS} / b{exported_ns="",NS}"#,
        ),
        ("holt_winters(holt_winters[1m], 0.5, 0.5)", "holt_winters(holt_winters{NS}[1m], 0.5, 0.5)"),
        ("double_exponential_smoothing(a[1m], 1, 1)", "double_exponential_smoothing(a{NS}[1m], 1, 1)"),
        (r"a{ns=~`(?iu)\pL`}", r#"a{NS,ns=~"(?iu)\\pL"}"#),
        ("job:hits:rate5m > bool 1e3", "job:hits:rate5m{NS} > bool 1000"),
    ] {
        assert_eq!(confined(text), Ok(wanted.replace("NS", r#"ns="shop""#)), "{text}");
    }
    let wary = Tenancy { trusts_exported: false, ..tenancy("ns") };
    assert!(Confined::new("a{exported_ns='shop'}", &wary, "shop").unwrap_err().0.contains("=false"));
    let dotted = Confined::new("a", &tenancy("k8s.namespace.name"), "shop").unwrap();
    assert_eq!(dotted.as_str(), r#"a{"k8s.namespace.name"="shop"}"#);
}

#[test]
fn a_refusal_names_the_cause() {
    for (text, cause) in [
        ("sum(depth", "unclosed left parenthesis"),
        ("sum(a b) + c", "syntax"),
        ("sum by (a) (b{c='d'})\n  + * e", "syntax"),
        ("a + b $ c", "unexpected character"),
        ("a + rat(b[1m]) + c", "unknown function with name 'rat'"),
        ("sum(rate(a)) + c", "expected type matrix"),
        ("a{b='c' or d='e'}", "`or` within braces"),
        ("a + info(b)", "info() cannot be confined"),
        ("a + b{ns='bank'} + c", r#"ns="bank" can match nothing"#),
        ("absent(a{ns!='shop'})", "can match nothing"),
        ("a{ns=~'bank|sho'}", "can match nothing"),
        ("a{ns!~'s.*'}", "can match nothing"),
        ("a{exported_ns='shop',exported_ns=~'bank'}", "can match nothing"),
        ("a{exported_ns=~'shop|bank'}", r#"write exported_ns="shop""#),
        ("a{exported_ns='bank'} or vector(0)", "another namespace"),
        ("rate(a[5m * 2])", "arithmetic in a duration is syntax of Prometheus 3"),
        ("a offset (1m + 2m)", "Prometheus 3"),
        ("increase(a[5m] anchored)", "Prometheus 3"),
        ("rate(a[1e30])", "no duration"),
        ("a offset -NaN", "no duration"),
        ("rate(a[1h99999999999s])", "no duration"),
        ("max_over_time(a[1d:1s]) + max_over_time(b[1d:1s])", "100000 steps"),
        (
            r#"label_join(label_replace(a, "a", ("$1$1$1$1$1$1$1$1\x241"), "a", "(.*)"), "a", "", "a", "a", "a", "a", "a", "a", "a", "a")"#,
            "64 times",
        ),
        ("max_over_time(max_over_time(a[1h:1s])[1h:1s])", "100000 steps"),
        ("a[1m]", "must be an instant vector or a scalar"),
        ("a @ -5", "without changing its meaning"),
        ("", "no expression"),
        (&format!("{}a{}", "(".repeat(500), ")".repeat(500)), "nested more than 64"),
        (&format!("{}a", "-".repeat(1023)), "nested more than 64"),
        (&"a".repeat(4097), "longer than 4096 bytes"),
        (&"-".repeat(1025), "1024 tokens"),
    ] {
        let refusal = confined(text).unwrap_err();
        assert!(refusal.contains(cause), "{text}: {refusal}");
    }
}

#[test]
fn a_service_gives_a_path_below_its_proxy() {
    let url = |text: &str| {
        let (service, expression) = (text.parse::<PrometheusService>().ok()?, Confined("a{b=\"&\"}".into()));
        Some(service.url(&expression, Duration::from_millis(2500)))
    };
    let query = "api/v1/query?query=a%7Bb%3D%22%26%22%7D&timeout=2.5&partial_response=false&deny_partial_response=1&nocache=1";
    for (text, path) in [
        ("monitoring/prometheus:9090", "monitoring/services/prometheus:9090/proxy"),
        (
            "https:vm/select:web/select/0:0/prometheus/",
            "vm/services/https:select:web/proxy/select/0:0/prometheus",
        ),
    ] {
        assert_eq!(url(text), Some(format!("/api/v1/namespaces/{path}/{query}")));
    }
    for bad in ["", "a:1", "a/b", "a/b:", "https://a/b:1", "a/b:1:2", "a/b:1/../..", "a/b:1/%2e", "a/b:1/c?d"]
    {
        assert_eq!(url(bad), None, "{bad}");
    }
}

#[test]
fn a_sample_is_a_whole_finite_number_or_nothing() {
    let read = |kind: &str, result: Value, more: Value| {
        let mut reply = json!({"status": "success", "data": {"resultType": kind, "result": result}});
        reply.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        sample(reply.to_string().as_bytes()).map_err(|failure| failure.to_string())
    };
    let vector =
        |values: &[&str]| values.iter().map(|value| json!({"metric": {}, "value": [1.5, value]})).collect();
    assert_eq!(read("vector", vector(&["3", "4e0"]), json!({"warnings": ["PromQL info: x"]})), Ok(Some(7.0)));
    assert_eq!(read("scalar", json!([1, "0"]), json!({"isPartial": false})), Ok(Some(0.0)));
    assert_eq!(read("vector", vector(&[]), Value::Null), Ok(None));
    for (failure, cause) in [
        (read("vector", vector(&["3", "NaN"]), Value::Null), "NaN"),
        (read("scalar", json!([1, "+Inf"]), Value::Null), "+Inf"),
        (
            read("vector", vector(&[]), json!({"warnings": ["receive series: store is down"]})),
            "store is down",
        ),
        (read("vector", vector(&["3"]), json!({"isPartial": true})), "partial"),
        (
            read(
                "vector",
                vector(&["3"]),
                json!({"warnings": ["PromQL warning: encountered a mix of histograms"]}),
            ),
            "mix",
        ),
        (
            read("vector", vector(&["3"]), json!({"infos": ["PromQL info: ignored histogram in max"]})),
            "ignored",
        ),
        (read("vector", json!([{"metric": {}, "histogram": [1, {}]}]), Value::Null), "histogram"),
        (read("matrix", json!([]), Value::Null), "neither"),
        (read("vector", vector(&["3"]), json!({"status": "error", "error": "too many samples"})), "too many"),
    ] {
        assert!(failure.as_ref().is_err_and(|message| message.contains(cause)), "{failure:?}");
    }
}

const PIECES: &str = r#"a b:c sum topk rate by on or offset @ ( ) ( ) { } [ ] : , = =~ != - + * 1 1e30 inf 5m 0x1F ns "x" '\'' `\` " \ # é"#;

proptest! {
    #![proptest_config(ProptestConfig { cases: 1024, ..seeded() })]

    #[test]
    fn any_text_is_refused_or_gives_what_needs_no_more_confining(
        pieces in prop::collection::vec((prop::sample::select(PIECES.split(' ').collect::<Vec<_>>()), "[ \n]?"), 0..9),
    ) {
        let text: String = pieces.into_iter().flat_map(|(piece, gap)| [piece.to_owned(), gap]).collect();
        if let Ok(once) = confined(&text) {
            prop_assert_eq!(confined(&once), Ok(once));
        }
    }
}
