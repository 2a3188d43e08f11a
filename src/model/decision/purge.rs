//! Erases a field's values from events.

use serde::{Deserialize, Serialize};

use super::{Action, Decision};
use crate::model::{ALSO_FOUND, DriftEvent, FieldId, Kind, Path, Timestamp};

/// The figures that are values of the field itself.
const VALUE_FIGURES: [&str; 2] = ["median", "new_values"];

/// A field whose values were erased. Kafka may still hold older records, so readers erase them too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Purge {
    pub path: Path,
    /// Events of windows that start after this time never held its values.
    pub through: Timestamp,
    /// Whether its values name the topic's event types.
    pub names_segments: bool,
}

impl Purge {
    /// What readers erase while a purge has yet to be carried out.
    pub fn pending(decision: &Decision) -> Option<Self> {
        let Action::Purge { path } = &decision.action else { return None };
        Some(Self { path: path.clone(), through: Timestamp::LATEST, names_segments: false })
    }

    /// Takes an event of the purged topic. Doing it twice changes nothing more.
    pub fn redact(&self, event: &mut DriftEvent) {
        if event.window.start > self.through {
            return;
        }
        let field = |path: &Path| FieldId { part: event.part, path: path.clone() };
        let spells = |kind: Kind, path: Option<&Path>| {
            may_spell_values(kind) && path.is_some_and(|path| path.is_within(&self.path))
        };
        let is_own = spells(event.kind, event.path.as_ref());
        // A worse finding on another field adds its sentence to the summary.
        let is_quoted = event.summary.contains(ALSO_FOUND)
            && event.related.iter().any(|related| spells(related.kind, related.path.as_ref()));
        let names_segment = self.names_segments && event.summary.contains("\" events");
        if is_own || is_quoted || names_segment {
            let subject = event.path.as_ref().map_or("the topic".to_owned(), |path| field(path).to_string());
            let what = event.kind.to_string().replace('_', " ");
            event.summary = format!("{subject}: {what} (the details went with the values of {})", self.path);
        }
        for name in VALUE_FIGURES.into_iter().filter(|_| is_own) {
            event.baseline.remove(name);
            event.observed.remove(name);
        }
        if self.names_segments && event.segment.is_some() {
            event.segment = Some("withheld".to_owned());
        }
        if let Some(cause) = &mut event.cause
            && let Some((part, path)) = cause.part.zip(cause.path.parse::<Path>().ok())
            && path.is_within(&self.path)
            && let Some(value) = cause.value.take()
        {
            let field = FieldId { part, path };
            event.summary = event.summary.replace(&format!("{field} = {value:?}"), &format!("one value of {field}"));
        }
    }
}

fn may_spell_values(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        SegmentAdded
            | ValueAdded
            | ValueRemoved
            | ValueMixShifted
            | CardinalityShifted
            | NumericShifted
            | UnitChanged
            | ContractViolated
    )
}
