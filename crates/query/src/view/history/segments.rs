//! Decides whether a field's signature depends on the event type.

use std::collections::{BTreeMap, BTreeSet};

use super::tracks::{Note, Track};
use topicdrift_model::Signature;
use topicdrift_trail::Day;

/// Some days of a track.
pub type Member<'a> = (&'a Track, &'a [Note]);

/// Sorts one field's tracks by the `segment` of their rows.
pub fn group(tracks: &[Track]) -> BTreeMap<Option<&str>, Vec<Member<'_>>> {
    let is_of_table = |track: &Track| track.entry.declared.as_ref().is_some_and(|declared| declared.of_table);
    let typed: Vec<(&str, &Signature, &Track)> = (tracks.iter().filter(|track| !is_of_table(track)))
        .filter_map(|track| Some((track.entry.segment.as_deref()?, track.signature.as_ref()?, track)))
        .collect();
    let mut first_days: BTreeMap<&str, Day> = BTreeMap::new();
    if depends_on_segment(&typed) {
        for (segment, _, track) in &typed {
            let first = first_days.entry(segment).or_insert(track.notes[0].day);
            *first = track.notes[0].day.min(*first);
        }
    }
    let known_since = first_days.values().min().copied();
    let mut groups: BTreeMap<Option<&str>, Vec<Member<'_>>> = BTreeMap::new();
    for track in tracks {
        let segment = track.entry.segment.as_deref().filter(|_| known_since.is_some() || is_of_table(track));
        let mut notes = track.notes.as_slice();
        // What came before the discriminator was found counts for each event type that began with that signature.
        if let (None, Some(known_since)) = (segment, known_since) {
            let (early, late) = notes.split_at(notes.partition_point(|note| note.day <= known_since));
            for (segment, signature, heir) in &typed {
                if Some(*signature) == track.signature.as_ref() && heir.notes[0].day == first_days[segment] {
                    groups.entry(Some(segment)).or_default().push((track, early));
                    notes = late;
                }
            }
        }
        groups.entry(segment).or_default().push((track, notes));
    }
    groups
}

/// Whether on some day the event types fell into camps with no signature in common.
///
/// A change that reaches every type does not do that, since on its day some type has both the old and the new.
fn depends_on_segment(typed: &[(&str, &Signature, &Track)]) -> bool {
    if typed.iter().all(|(_, signature, _)| *signature == typed[0].1) {
        return false;
    }
    let mut days: BTreeMap<Day, BTreeMap<&str, BTreeSet<&Signature>>> = BTreeMap::new();
    for (segment, signature, track) in typed {
        for note in &track.notes {
            days.entry(note.day).or_default().entry(segment).or_default().insert(signature);
        }
    }
    days.into_values().any(|by_segment| {
        let mut apart: Vec<BTreeSet<&Signature>> = by_segment.into_values().collect();
        let mut camp = apart.pop().unwrap_or_default();
        while let Some(index) = apart.iter().position(|signatures| !signatures.is_disjoint(&camp)) {
            camp.extend(apart.swap_remove(index));
        }
        !apart.is_empty()
    })
}
