//! Correlates findings without sampled records, where a schema or a wire format states the cause.

use super::correlation::{Aspect, TrackedFinding, aspect};
use crate::Detector;
use topicdrift_model::Kind;

fn is_declared(member: &TrackedFinding) -> bool {
    matches!(member.detector, Detector::Declared(_))
}

/// Whether two findings that began together have one cause. `None` leaves it to the data.
pub fn share_a_cause(one: &TrackedFinding, other: &TrackedFinding) -> Option<bool> {
    if is_declared(one) && is_declared(other) {
        // One new schema that does the same to thirty columns is one change.
        return Some(one.detector == other.detector || (one.kind == other.kind && one.first_seen == other.first_seen));
    }
    [(one, other), (other, one)]
        .into_iter()
        .any(|(cause, effect)| follows(cause, effect) || comes_with_format(cause, effect))
        .then_some(true)
}

/// Whether an open incident with the `known` findings covers `member`. `None` leaves it to the usual rules.
pub fn covers(known: &[TrackedFinding], member: &TrackedFinding, began_together: bool) -> Option<bool> {
    if is_declared(member) {
        let is_related = |known: &TrackedFinding| {
            share_a_cause(known, member) == Some(true) && (is_declared(known) || began_together)
        };
        return Some(known.iter().any(is_related));
    }
    known.iter().any(|known| follows(known, member)).then_some(true)
}

/// Whether `effect` is a declared change showing in the data, which a slow rollout can put off for any time.
fn follows(cause: &TrackedFinding, effect: &TrackedFinding) -> bool {
    let Some(field) = effect.field.as_ref().filter(|_| is_declared(cause)) else { return false };
    let mut changed = cause.field.iter().chain(cause.predicate.as_ref().map(|predicate| &predicate.field));
    match cause.kind {
        Kind::SignatureChanged => changed.any(|changed| {
            let is_of_form = matches!(
                effect.kind,
                Kind::TypeChanged
                    | Kind::FormatChanged
                    | Kind::PrecisionChanged
                    | Kind::EncodingChanged
                    | Kind::LengthShifted
            );
            if changed == field {
                is_of_form
            } else {
                field.is_within(changed) && aspect(effect.kind) == Aspect::Presence
            }
        }),
        _ => {
            // A schema has its new field from the first record on, as null or empty until the writer fills it.
            let is_filling = cause.kind == Kind::FieldAdded
                && matches!(aspect(effect.kind), Aspect::Nulls | Aspect::Emptiness)
                && effect.predicate.as_ref().is_some_and(|predicate| !predicate.rising);
            (aspect(effect.kind) == Aspect::Presence || is_filling) && changed.any(|changed| field.is_within(changed))
        }
    }
}

/// Formats differ in what they can leave out and in how they spell things, but never in the size or mix of values.
fn comes_with_format(cause: &TrackedFinding, effect: &TrackedFinding) -> bool {
    use Kind::*;
    cause.detector == Detector::WireFormat
        && cause.field.as_ref().is_none_or(|key| effect.field.as_ref().is_some_and(|field| field.part == key.part))
        && (matches!(aspect(effect.kind), Aspect::Presence | Aspect::Nulls | Aspect::Emptiness)
            || matches!(
                effect.kind,
                WireFormatChanged | Undecodable | SegmentAdded | TypeChanged | FormatChanged | PrecisionChanged
            ))
}
