//! The baselines of all fields of one event type, or of a whole topic.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{Context, Finding, additions, field::FieldBaseline, wording};
use crate::{
    model::{FieldId, Part, Path},
    profile::{FieldStats, Fields, Profile, ValueType},
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Scope {
    pub fields: BTreeMap<FieldId, FieldBaseline>,
    messages: u64,
}

/// A field's figures in a profile. One that is absent still has a denominator, as long as its parent is there.
pub fn stats_of<'a>(fields: &'a Fields, id: &FieldId, parent: Option<&FieldId>) -> Option<Cow<'a, FieldStats>> {
    if let Some(stats) = fields.get(id) {
        return Some(Cow::Borrowed(stats));
    }
    let parent = fields.get(parent?).filter(|parent| parent.of_type(ValueType::Object).count > 0)?;
    let is_keyed = !id.path.as_str().ends_with("[]") && !id.path.as_str().ends_with(".*") && id.path.as_str() != "*";
    is_keyed.then(|| Cow::Owned(FieldStats::absent_from(parent)))
}

impl Scope {
    /// Judges and then learns one block. `room` is the number of new paths that may still be admitted.
    pub fn judge(
        &mut self,
        profile: &Profile,
        segment: Option<&str>,
        context: &Context<'_>,
        evidence: f64,
        room: &mut usize,
    ) -> Vec<Finding> {
        let Some(fields) = profile.scope(segment) else { return Vec::new() };
        let before = self.messages;
        self.messages += fields.get(&FieldId::value(Path::root())).map_or(0, |root| root.records);
        let tick = if segment.is_some() { context.tick.within_segment(before, self.messages) } else { context.tick };
        let context = &Context { tick, ..*context };
        let unknown: Vec<&FieldId> = fields.keys().filter(|id| !self.fields.contains_key(id)).take(*room).collect();
        *room -= unknown.len();
        let mut findings = additions::judge(self, &unknown, fields, segment, context);
        let mut skipped = Vec::new();
        for id in unknown {
            let parent = id.parent();
            let is_late =
                parent.as_ref().and_then(|parent| self.fields.get(parent)).is_some_and(|parent| parent.objects() > 0);
            // Its first block may lie partly before it existed.
            skipped.extend(is_late.then_some(id));
            self.fields.insert(id.clone(), FieldBaseline::new(id, is_late && !context.tick.learning));
        }
        for (id, baseline) in &mut self.fields {
            let Some(stats) = stats_of(fields, id, baseline.parent.as_ref()) else { continue };
            let was_refused = profile.refused.count > 0 && matches!(stats, Cow::Owned(_));
            if !was_refused && skipped.binary_search(&id).is_err() {
                let rules = context.rules.field(segment, id);
                let is_discriminator = id.part == Part::Value && profile.layout.segment_by.as_ref() == Some(&id.path);
                let seen = baseline.observe(&stats, &rules, is_discriminator, context, evidence);
                let subject = wording::Subject { id, segment, stats: &stats, baseline, context };
                findings.extend(seen.shifts.iter().map(|(statistic, shift)| subject.shift(*statistic, shift)));
                findings.extend(subject.new_values(&seen.new_values, is_discriminator).filter(|_| segment.is_none()));
            }
            baseline.count_types(&stats);
        }
        findings
    }

    /// Drops what was learned under an object before it was known to be a map.
    pub fn forget_keys_of(&mut self, map: &FieldId) {
        self.fields.retain(|id, _| id == map || !id.is_within(map));
    }
}
