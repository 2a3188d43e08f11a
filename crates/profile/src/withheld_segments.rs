//! Names the withheld event types of a profile that has no topic's state to number them by.

use std::collections::BTreeMap;

use super::{Fields, Profile, privacy};
use topicdrift_model::{FieldId, Path};

impl Profile {
    fn withheld_segments(&self) -> impl Iterator<Item = (&String, &Fields)> {
        let has_discriminator = self.layout.discriminator().is_some();
        self.segments.iter().filter(move |(name, _)| has_discriminator && privacy::is_withheld_segment(name))
    }

    /// The name to show for each, in order of their first records.
    pub(super) fn segment_numbers(&self) -> BTreeMap<String, String> {
        let mut withheld = Vec::from_iter(self.withheld_segments());
        withheld
            .sort_by_key(|(_, fields)| fields.get(&FieldId::value(Path::root())).map(|root| root.present().first()));
        withheld
            .into_iter()
            .zip(1..)
            .map(|((name, _), number)| (name.clone(), privacy::numbered_segment(number)))
            .collect()
    }

    /// Gives the same number to the same event type in both.
    ///
    /// A profile file holds no hash of the names, so its types are told by their fields. If those cannot tell them
    /// apart, only the totals are compared.
    pub fn number_segments_with(&mut self, new: &mut Self) {
        let ours = self.segment_numbers();
        let is_hashed = |name: &String| privacy::segment_hash(name).is_some();
        let are_comparable = ours.keys().chain(new.withheld_segments().map(|(name, _)| name)).all(is_hashed);
        let mut theirs = BTreeMap::new();
        for ((name, fields), spare) in Vec::from_iter(new.withheld_segments()).into_iter().zip(ours.len() as u64 + 1..)
        {
            let same = if are_comparable || ours.is_empty() { Some(name) } else { self.most_like(fields) };
            let number = same.map(|same| ours.get(same).cloned().unwrap_or_else(|| privacy::numbered_segment(spare)));
            let Some(number) = number.filter(|number| theirs.values().all(|taken| taken != number)) else {
                self.segments.clear();
                return new.segments.clear();
            };
            theirs.insert(name.clone(), number);
        }
        for (profile, numbers) in [(self, ours), (new, theirs)] {
            let segments = std::mem::take(&mut profile.segments).into_iter();
            profile.segments = segments.map(|(name, it)| (numbers.get(&name).cloned().unwrap_or(name), it)).collect();
        }
    }

    /// The one withheld event type that differs from `fields` in the fewest paths.
    fn most_like(&self, fields: &Fields) -> Option<&String> {
        let lacking = |one: &Fields, other: &Fields| one.keys().filter(|id| !other.contains_key(id)).count();
        let differences = |(name, ours)| (lacking(ours, fields) + lacking(fields, ours), name);
        let mut ranked: Vec<(usize, &String)> = self.withheld_segments().map(differences).collect();
        ranked.sort_unstable();
        match ranked[..] {
            [(fewest, _), (next, _), ..] if fewest == next => None,
            _ => ranked.first().map(|(_, name)| *name),
        }
    }
}
