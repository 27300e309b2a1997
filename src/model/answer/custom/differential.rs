//! Holds the pull parser against `serde_json`, for the unit tests and the `list` fuzz target.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::wire::{self, WireItem};
use crate::model::answer::json::{self, Expected, Text};
use crate::model::query::Api;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    described_object: Object<'a>,
    metric: Option<Metric<'a>>,
    #[serde(default)]
    metric_name: Text<'a>,
    selector: Option<&'a RawValue>,
    timestamp: Option<Text<'a>>,
    #[serde(alias = "window")]
    window_seconds: Option<i64>,
    value: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Object<'a> {
    kind: Text<'a>,
    api_version: Text<'a>,
    namespace: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    resource_version: Text<'a>,
    field_path: Text<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Metric<'a> {
    #[serde(default)]
    name: Text<'a>,
    selector: Option<&'a RawValue>,
}

/// What each parser makes of the same text: its items, or `None` if it refuses it.
#[derive(Debug)]
pub struct Readings {
    ours: Option<Vec<String>>,
    serdes: Option<Vec<String>>,
}

impl Readings {
    pub fn of(text: &str) -> Self {
        let (mut ours, mut serdes) = (Vec::new(), Vec::new());
        let is_ours_read = wire::read(text, |item| {
            ours.push(format!("{item:?}"));
            Ok(())
        });
        let expected = Expected {
            kind: "MetricValueList",
            api_version: &|version| Api::Custom.owns(version),
            entries: "items",
        };
        let is_serdes_read = json::read_list(text, &expected, |item: Item<'_>| {
            serdes.push(format!("{:?}", item.to_wire()?));
            Ok(())
        });
        Self { ours: is_ours_read.ok().map(|()| ours), serdes: is_serdes_read.ok().map(|()| serdes) }
    }

    /// Ours may refuse more, since serde takes an array for an object, and skips broken escapes.
    pub fn agree(&self) -> bool {
        self.ours.is_none() || self.ours == self.serdes
    }
}

impl Item<'_> {
    fn to_wire(&self) -> Result<WireItem<'_>, String> {
        let Object { kind, api_version, namespace, name, uid, resource_version, field_path } =
            &self.described_object;
        let (metric, selector) = self
            .metric
            .as_ref()
            .map_or((&self.metric_name, self.selector), |metric| (&metric.name, metric.selector));
        if let Some(json) = selector {
            serde_json::from_str::<LabelSelector>(json.get()).map_err(|error| error.to_string())?;
        }
        let [kind, api_version, namespace, name, uid, resource_version, field_path, metric] =
            [kind, api_version, namespace, name, uid, resource_version, field_path, metric]
                .map(|text| (**text).into());
        Ok(WireItem {
            kind,
            api_version,
            namespace,
            name,
            uid,
            resource_version,
            field_path,
            metric,
            selector: selector.map_or("", RawValue::get),
            timestamp: self.timestamp.as_deref().map(Into::into),
            window_seconds: self.window_seconds,
            value: self.value.get(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;

    const SEEDS: [&str; 5] = [
        include_str!("../../../../tests/fuzz/seeds/list/bare.json"),
        include_str!("../../../../tests/fuzz/seeds/list/one-pod.json"),
        include_str!("../../../../tests/fuzz/seeds/list/unalike.json"),
        include_str!("../../../../tests/fuzz/seeds/list/v1beta1.json"),
        include_str!("../../../../tests/fuzz/seeds/list/v1beta2.json"),
    ];
    const INSERTS: &str =
        r#"["\\,:{}\[\] \n\x00\x1f0-9a-zé-]{0,2}|\\u0031|\\"|null|"uid":"v",|"items":\[\],"#;

    #[test]
    fn every_seed_is_read() {
        for seed in SEEDS {
            let readings = Readings::of(seed);
            assert!(
                readings.ours.as_ref().is_some_and(|items| !items.is_empty()) && readings.agree(),
                "{readings:#?}"
            );
        }
    }

    #[test]
    fn both_agree_on_where_every_string_ends() {
        for (place, _) in SEEDS[2].match_indices('"') {
            for new in ["\"", "\\", "\\\"", "\\u0031", "\n", "\x1f", " ", "0"] {
                let mut text = SEEDS[2].to_owned();
                text.insert_str(place, new);
                let Readings { ours, serdes } = Readings::of(&text);
                assert_eq!(ours, serdes, "{text}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, ..crate::base::testing::seeded() })]

        #[test]
        fn whatever_we_accept_serde_reads_alike(
            seed in select(&SEEDS[..]),
            edits in prop::collection::vec((any::<Index>(), 0..3usize, INSERTS), 1..3),
        ) {
            let mut text = seed.to_owned();
            for (place, length, new) in edits {
                let start = place.index(text.len());
                if text.get(start..start + length).is_some() {
                    text.replace_range(start..start + length, &new);
                }
            }
            prop_assert!(Readings::of(&text).agree(), "{text}");
        }
    }
}
