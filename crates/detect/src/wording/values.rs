//! Words for single values: those that are new, and which may be spelled out at all.

use serde_json::Value;

use super::Subject;
use crate::{
    Detector, Finding, Predicate,
    spelling::{percent, quoted, rounded},
    statistic::Statistic,
    value_set::NewValue,
};
use topicdrift_model::{Kind, Severity};
use topicdrift_profile::{ValueType, naming};

/// A number under one of these names is a code, and a new one earns a ticket. Any other is a quantity.
const CODE_NAMES: [&str; 10] = ["category", "code", "flag", "id", "kind", "mode", "state", "status", "type", "version"];
const MAX_VALUES_NAMED: usize = 5;

impl Subject<'_> {
    pub(super) fn value_name(&self, fingerprint: u64) -> String {
        let here =
            self.stats.values.common.iter().find(|value| self.context.salt.fingerprint(value.hash) == fingerprint);
        // A value of a varied field may be personal however often it repeats.
        let label = self.baseline.values.label(fingerprint).map(str::to_owned).or_else(|| {
            let label =
                here?.label.as_deref().map(str::to_owned).or_else(|| self.context.sample.spell(self.id, here?.hash))?;
            is_placeholder(&label).then_some(label)
        });
        label.filter(|_| !self.stats.sensitive).map_or("one particular value".to_owned(), |label| self.spelled(&label))
    }

    fn spelled(&self, label: &str) -> String {
        if self.baseline.types[ValueType::String as usize] > 0 || !self.stats.text.is_empty() {
            quoted(label)
        } else {
            label.to_owned()
        }
    }

    pub fn new_values(&self, values: &[NewValue], is_discriminator: bool) -> Option<Finding> {
        let tested = values.first()?;
        // Quoted numbers are a new type, and no new values.
        let is_quoted = !self.stats.text.is_empty()
            && self.baseline.usual(Statistic::Type(ValueType::String)).is_some_and(|usual| usual.value == 0.0);
        if is_quoted || self.stats.values.total == self.stats.of_type(ValueType::Boolean).count {
            return None;
        }
        let labels: Vec<&str> =
            values.iter().filter_map(|value| value.label.as_deref()).take(MAX_VALUES_NAMED).collect();
        let names: Vec<String> = labels.iter().map(|label| self.spelled(label)).collect();
        let (kind, noun) =
            if is_discriminator { (Kind::SegmentAdded, "event type") } else { (Kind::ValueAdded, "value") };
        let count = if values.len() == 1 { format!("a new {noun}") } else { format!("{} new {noun}s", values.len()) };
        let named = if names.is_empty() { String::new() } else { format!(", {},", names.join(", ")) };
        let share: f64 = values.iter().map(|value| value.share).sum();
        let summary = format!("has {count}{named} in {} of values (was in none)", percent(share.min(1.0)));
        let since = values.iter().map(|value| value.block).min()?;

        let is_code = self.stats.numbers.is_empty()
            || (self.stats.numbers.decimals.iter().all(|(places, _)| places == 0)
                && naming::ends_with_one_of(&self.id.path, &CODE_NAMES));
        let finding = Finding {
            again: true,
            severity: if is_code || is_discriminator { Severity::Ticket } else { Severity::Log },
            first_seen: values.iter().filter_map(|value| value.first).min(),
            predicate: Some(Predicate::rate(self.id, Statistic::Value(tested.fingerprint), true)),
            ..Finding::new(kind, Some(self.id.clone()), Detector::Addition, since, summary).with_field_as_subject()
        };
        Some(finding.with_figure("share", 0.0, rounded(share.min(1.0))).with_figure(
            "new_values",
            Vec::<Value>::new(),
            labels,
        ))
    }
}

fn is_placeholder(label: &str) -> bool {
    const WORDS: [&str; 12] =
        ["default", "n/a", "na", "nan", "nil", "none", "null", "tbd", "test", "todo", "undefined", "unknown"];
    WORDS.contains(&label.trim().to_lowercase().as_str())
        || label == "-1"
        || ["1970-01-01", "1900-01-01", "0001-01-01", "9999-12-31"].iter().any(|date| label.starts_with(date))
        || label.bytes().all(|byte| b"09-.? ".contains(&byte))
}
