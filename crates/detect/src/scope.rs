//! The baselines of all fields of one event type, or of a whole topic.

use std::{borrow::Cow, cmp::Ordering, collections::BTreeMap};

use super::{Context, Finding, additions, field::FieldBaseline, renames::Rename, wording};
use topicdrift_model::{FieldId, Packable, Path};
use topicdrift_profile::{FieldStats, Fields, Profile};

#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Boxed, since the nodes of the map are about half empty.
    pub fields: Packable<BTreeMap<FieldId, Box<FieldBaseline>>>,
    pub messages: u64,
}

/// A field's statistics in a profile. If the field is absent but its parent is there, it is missing from every one of
/// the parent's objects.
pub fn stats_of<'a>(fields: &'a Fields, id: &FieldId, parent: Option<&FieldId>) -> Option<Cow<'a, FieldStats>> {
    fields.get(id).map(Cow::Borrowed).or_else(|| stats_of_absent(fields, id, parent))
}

fn stats_of_absent<'a>(fields: &Fields, id: &FieldId, parent: Option<&FieldId>) -> Option<Cow<'a, FieldStats>> {
    FieldStats::absent_from(fields.get(parent?).filter(|_| is_keyed(id))?, id).map(Cow::Owned)
}

/// Returns a function that looks up keys in `map`, given in rising order. It walks the map once, and so compares about
/// one path for each key where a search would compare a dozen.
pub(crate) fn cursor<'a, V>(map: &'a BTreeMap<FieldId, V>) -> impl FnMut(&FieldId) -> Option<&'a V> {
    let mut entries = map.iter().peekable();
    move |id| loop {
        match entries.peek()?.0.cmp(id) {
            Ordering::Less => entries.next(),
            Ordering::Equal => return entries.next().map(|(_, value)| value),
            Ordering::Greater => return None,
        };
    }
}

/// Whether the path ends in a key or a pick. An array's element or a map's entry cannot be missing.
pub fn is_keyed(id: &FieldId) -> bool {
    let path = id.path.as_str();
    !path.ends_with("[]") && !path.ends_with(".*") && path != "*"
}

impl Scope {
    pub fn field(&self, id: &FieldId) -> Option<&FieldBaseline> {
        self.fields.get(id).map(Box::as_ref)
    }

    /// Adds a field, which shares the text of its parent's path if the parent is already here.
    pub fn insert(&mut self, id: FieldId, mut field: FieldBaseline) {
        if let Some((parent, _)) = field.parent.as_ref().and_then(|parent| self.fields.get_key_value(parent)) {
            field.parent = Some(parent.clone());
        }
        self.fields.insert(id, Box::new(field));
    }

    /// Returns the new `fields` that fit in `room`, and subtracts them from it. `room` drops to zero once one does not
    /// fit.
    pub fn admit<'a>(&self, fields: &'a Fields, room: &mut usize) -> Vec<&'a FieldId> {
        let fits = |id: &&FieldId| {
            let left = room.checked_sub(id.path.weight());
            *room = left.unwrap_or(0);
            left.is_some()
        };
        let mut known = cursor(&self.fields);
        fields.keys().filter(|id| known(id).is_none()).take_while(fits).collect()
    }

    /// Judges and then learns one block. For an event type, `within` is its name and the scope of the topic's totals.
    /// `room` is the number of new paths that may still be admitted.
    pub fn judge(
        &mut self,
        profile: &Profile,
        within: Option<(&str, &Scope)>,
        context: &Context<'_>,
        evidence: f64,
        room: &mut usize,
    ) -> Vec<Finding> {
        let segment = within.map(|(name, _)| name);
        let Some(fields) = profile.scope(segment) else { return Vec::new() };
        let before = self.messages;
        self.messages +=
            fields.get(&FieldId::value(Path::root())).map_or(0, |root| profile.copies.originals(root.records));
        let tick = if segment.is_some() { context.tick.within_segment(before, self.messages) } else { context.tick };
        let context = &Context { tick, ..*context };
        let unknown = self.admit(fields, room);
        let (mut findings, renames) = additions::judge(self, &unknown, fields, segment, context);
        let mut skipped = Vec::new();
        for id in unknown {
            let mut field = FieldBaseline::new(id, false);
            let objects = field.parent.as_ref().and_then(|parent| self.field(parent)).map_or(0, FieldBaseline::objects);
            if objects > 0 && is_keyed(id) && within.is_some_and(|(_, whole)| whole.fields.contains_key(id)) {
                field.note_missing_so_far(profile.copies.originals(objects));
            } else if objects > 0 {
                // The field may have appeared partway through this block, which would understate its presence.
                skipped.push(id);
                field.is_late = context.tick.knows_structure;
            }
            field.is_stray =
                context.tick.knows_structure && objects > 0 && is_keyed(id) && additions::is_stray(&fields[id]);
            self.insert(id.clone(), field);
        }
        renames.iter().filter(|rename| rename.is_unchanged).for_each(|rename| self.carry_over(rename, context));
        let discriminators = profile.layout.discriminators();
        let mut present = cursor(fields);
        for (id, baseline) in &mut *self.fields {
            let absent = || stats_of_absent(fields, id, baseline.parent.as_ref());
            let Some(stats) = present(id).map(Cow::Borrowed).or_else(absent) else { continue };
            let was_refused = profile.refused.count > 0 && matches!(stats, Cow::Owned(_));
            if !was_refused && skipped.binary_search(&id).is_err() {
                let (rules, context) = (context.rules.field(segment, id), &context.of(id));
                let is_discriminator = discriminators.contains(id);
                if additions::has_become_regular(baseline, &stats) {
                    baseline.is_stray = false;
                    findings.push(Finding { again: true, ..additions::added(id, &stats, segment, context) });
                }
                let seen = baseline.observe((id, &stats), &rules, is_discriminator, context, evidence);
                let subject = wording::Subject { id, segment, stats: &stats, baseline, context };
                findings.extend(seen.shifts.iter().map(|(statistic, shift)| subject.shift(*statistic, shift)));
                findings.extend(subject.new_values(&seen.new_values, is_discriminator).filter(|_| segment.is_none()));
            }
            baseline.count_types(&stats);
        }
        findings
    }

    /// A field that was only renamed keeps its baseline, so that its values are watched from its first block on.
    fn carry_over(&mut self, Rename { old, new, .. }: &Rename, context: &Context<'_>) {
        let Some(before) = self.field(old).filter(|field| field.builder.is_none()).cloned() else { return };
        let (old_salt, new_salt) = (context.salt.of(old), context.salt.of(new));
        let rekey = |fingerprint: u64| match old_salt.fingerprint(0) == new_salt.fingerprint(0) {
            true => Some(fingerprint),
            false => Some(before.values.member(fingerprint)?.spelling(before.types, old_salt)?.fingerprint(new_salt)),
        };
        self.fields.get_mut(new).into_iter().for_each(|field| field.inherit(&before, &rekey));
    }

    /// Learns only which fields there are, and their types. `room` is the number of new paths that may be admitted.
    pub fn count_types(&mut self, fields: &Fields, room: &mut usize) {
        for id in self.admit(fields, room) {
            self.insert(id.clone(), FieldBaseline::new(id, false));
        }
        for (id, stats) in fields {
            self.fields.get_mut(id).into_iter().for_each(|field| field.count_types(stats));
        }
    }

    /// Drops what was learned under an object before it was known to be a map.
    pub fn forget_keys_of(&mut self, map: &FieldId) {
        self.fields.retain(|id, _| id == map || !id.is_within(map));
    }
}
