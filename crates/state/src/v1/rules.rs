//! The rules that a topic's state was saved under, in version 1.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use super::FieldId;
use crate::stored;
use topicdrift_config::file::{Interval, TopicGlob};
use topicdrift_model::{Part, Path};

stored! {
    struct TopicRules {
        window: Duration, segment_by: Option<Path>, max_silence: Option<Duration>, sample: Option<f64>,
        assertions: Vec<Assertion>, withheld: Vec<Path>, entries: Vec<ConfigEntry>,
    }
    struct Assertion {
        segment: Option<String>, field: FieldId, required: Option<f64>, max_length: Option<u32>,
        values: Option<Vec<Scalar>>, owner: Option<String>,
    }
    struct ConfigEntry {
        #[serde(rename = "match")]
        topics: TopicGlob,
        segment: Option<String>, part: Option<Part>, window: Option<Interval>, segment_by: Option<Path>,
        schema: Option<LocalSchema>, key_schema: Option<LocalSchema>, max_silence: Option<Interval>,
        sample: Option<f64>, values: Option<ValuePolicy>, owner: Option<String>, labels: BTreeMap<String, String>,
        runbook: Option<String>, thresholds: Thresholds, fields: BTreeMap<Path, FieldEntry>,
    }
    struct FieldEntry {
        required: Option<Required>, arithmetic: Option<bool>, max_length: Option<u32>, values: Option<Vec<Scalar>>,
        page: Option<bool>, sensitive: Option<bool>, ignore: Option<bool>, thresholds: Thresholds,
    }
    struct LocalSchema { file: PathBuf, message: Option<String>, include: Vec<PathBuf> }
    struct Thresholds {
        rate: Option<f64>, always_filled: Option<f64>, value_share: Option<f64>, factor: Option<f64>,
        outliers: Option<f64>,
    }
    #[serde(untagged)]
    enum Required { Always(bool), Share(f64) }
    #[serde(untagged)]
    enum Scalar { Boolean(bool), Integer(i64), Number(f64), Text(String) }
    #[serde(rename_all = "snake_case")]
    enum ValuePolicy { None, Auto }
}
