//! New fields, and old ones under new names.

use super::{
    Context, Detector, Finding, Predicate,
    field::FieldBaseline,
    renames::{self, Rename},
    scope::{Scope, is_keyed},
    spelling::{counted, percent, rounded},
    statistic::Statistic,
};
use topicdrift_model::{FieldId, Kind, Step};
use topicdrift_profile::{FieldStats, Fields, ValueType};

/// After this many objects, their keys are taken as known.
const KNOWN_AFTER: u64 = 200;
/// After this many objects, their keys are taken as known if none has turned up since the first few.
const SETTLED_AFTER: u64 = 50;
/// A key in fewer objects than this is a stray, such as one that somebody made up for a free-form object.
const REGULAR_SHARE: f64 = 0.01;
/// So is one that has come fewer times than this, unless that is in one object of ten.
const REGULAR_COUNT: u64 = 3;

/// Reports the `unknown` fields of a block as new or as renamed. A known field that comes back may be a new name too.
pub fn judge(
    scope: &mut Scope,
    unknown: &[&FieldId],
    fields: &Fields,
    segment: Option<&str>,
    context: &Context<'_>,
) -> (Vec<Finding>, Vec<Rename>) {
    let mut new = Vec::new();
    // A line's new cell is a new field. Any other pick is news as a value, or as the length of its array.
    let is_pick = |id: &FieldId| match id.path.steps()[..] {
        [Step::Position(_)] => false,
        ref steps => steps.last().is_some_and(Step::is_pick),
    };
    for id in unknown.iter().filter(|id| (is_keyed(id) && !is_pick(id)) || fields[**id].is_withheld_key) {
        let Some(parent) = id.parent().and_then(|parent| scope.fields.get_mut(&parent)) else { continue };
        let objects = parent.objects();
        let originals = fields[*id].copies.originals(objects);
        let is_known = originals >= KNOWN_AFTER || (originals >= SETTLED_AFTER && parent.last_new_key * 4 <= objects);
        match context.tick.knows_structure && (is_known || (context.tick.is_comparison && objects > 0)) {
            true => new.push(*id),
            false => parent.last_new_key = objects,
        }
    }
    let gone = scope.fields.iter().filter(|(_, field)| field.has_vanished()).map(|(id, _)| id);
    let back = gone.filter_map(|id| Some(fields.get_key_value(id)?.0));
    let renames = renames::find(scope, &Vec::from_iter(new.iter().copied().chain(back)), fields, context);
    new.retain(|id| renames.iter().all(|rename| rename.new != **id));
    let added = new.into_iter().map(|id| added(id, &fields[id], segment, context));
    let renamed = renames.iter().map(|rename| renamed(rename, &fields[&rename.new], segment, context));
    (added.chain(renamed).collect(), renames)
}

/// The share of its objects that hold it, and how many those objects are.
pub fn presence(stats: &FieldStats, context: &Context<'_>) -> (f64, u64) {
    let (present, slots) = match stats.is_withheld_key {
        true => (stats.present().with_count(stats.records), stats.parent_records),
        false => (stats.present(), stats.slots()),
    };
    let slots = context.since_first(present, slots);
    (present.count as f64 / slots.max(1) as f64, slots)
}

pub fn is_stray(stats: &FieldStats) -> bool {
    let (count, slots) = (stats.copies.originals(stats.records), stats.copies.originals(stats.parent_records));
    (count as f64) < slots as f64 * REGULAR_SHARE || (count < REGULAR_COUNT && count * 10 < slots)
}

/// Whether a key that came as a stray is now one that producers mean to send.
pub fn has_become_regular(field: &FieldBaseline, stats: &FieldStats) -> bool {
    let missing = field.usual(Statistic::Missing).map_or(1.0, |usual| usual.get());
    field.is_stray
        && (!is_stray(stats)
            || (stats.copies.originals(field.present) >= 2 * REGULAR_COUNT && missing <= 1.0 - REGULAR_SHARE))
        && stats.records > 0
}

fn about_arrival(finding: Finding, id: &FieldId, stats: &FieldStats, segment: Option<&str>) -> Finding {
    Finding {
        first_seen: stats.present().first(),
        predicate: Some(Predicate::rate(id, Statistic::Missing, false)),
        segment: segment.map(str::to_owned),
        ..finding.with_field_as_subject()
    }
}

/// As in "present in 12% of 400 records".
pub fn spell_presence(stats: &FieldStats, context: &Context<'_>) -> String {
    let (share, slots) = presence(stats, context);
    let places = if stats.slots() > stats.parent_records && !stats.is_withheld_key { "object" } else { "record" };
    format!("present in {} of {}", percent(share), counted(slots, places))
}

pub fn added(id: &FieldId, stats: &FieldStats, segment: Option<&str>, context: &Context<'_>) -> Finding {
    let commonest = ValueType::ALL.into_iter().max_by_key(|kind| stats.of_type(*kind).count);
    let kind = commonest.filter(|_| stats.filled().count > 0).map_or("always null", ValueType::name);
    let withheld = if stats.is_withheld_key { " whose name is withheld as personal data" } else { "" };
    let summary = format!("is a new field ({kind}){withheld}, {}", spell_presence(stats, context));
    let finding = Finding::new(Kind::FieldAdded, Some(id.clone()), Detector::Addition, context.tick.block, summary);
    about_arrival(finding, id, stats, segment).with_figure("presence", 0.0, rounded(presence(stats, context).0))
}

fn renamed(rename: &Rename, stats: &FieldStats, segment: Option<&str>, context: &Context<'_>) -> Finding {
    let Rename { old, new, is_unchanged, .. } = rename;
    let values = if *is_unchanged { "its values look the same" } else { "its values have changed too" };
    let summary =
        format!("is now called {} in {} of records, and {values}", new.path, percent(presence(stats, context).0));
    let detector = Detector::Series { segment: segment.map(str::to_owned), statistic: Statistic::Missing };
    let finding = Finding::new(Kind::FieldRenamed, Some(old.clone()), detector, context.tick.block, summary)
        .with_figure("path", old.path.as_str(), new.path.as_str());
    about_arrival(finding, new, stats, segment)
}
