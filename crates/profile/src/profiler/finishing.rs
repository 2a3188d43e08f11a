//! Makes a profile of what has been counted. It works on copies of the tries, so counting can go on.

use std::{collections::BTreeMap, ops::ControlFlow};

use topicdrift_config::TopicRules;
use topicdrift_decode::{Decoded, Encoding, Operation, Refusal};
use topicdrift_model::{Position, Timestamp, personal};

use super::{Profiler, grouping::MAX_SEGMENTS, read_row};
use crate::{
    Copies, Fields, Group, Layout, Profile, Split,
    column::Capacity,
    group::{Class, Counts, Tries},
    lists, privacy,
};

impl Profiler {
    /// The profile so far, with what `rules` or their look mark as sensitive erased.
    pub fn profile(&self, rules: &TopicRules) -> Profile {
        self.assemble(None, rules)
    }

    /// The same for the records of the day that began at `day`, without their event types.
    pub fn profile_of_day(&self, day: Timestamp, rules: &TopicRules) -> Profile {
        self.assemble(Some(day), rules)
    }

    /// The fields of its only record, which must never leave memory, since nothing in them is erased.
    pub fn unprotected_fields(&self, at: Position) -> Fields {
        let is_sound =
            |group: &&Group| group.counts.undecodable.count == 0 && (self.layout.is_text || !group.is_text());
        let Some(group) = self.groups.last().filter(is_sound) else { return Fields::new() };
        let mut tries = group.tries.clone();
        tries.add_sampled(&self.decoded, at, 1);
        tries.0.iter_mut().for_each(|trie| trie.scale_up(true, self.visit.capacity.hash_slots));
        flatten(&tries, Copies::default())
    }

    /// The counts of the chosen groups, and one copy of their tries for each stratum, filled in from the sample.
    fn estimate(&self, day: Option<Timestamp>) -> (Counts, Vec<Option<Tries>>) {
        let (mut counts, capacity) = (Counts::default(), self.visit.capacity);
        let mut strata: Vec<(Option<Tries>, usize)> = vec![(None, 0); self.strata.len()];
        for group in self.groups.iter().filter(|group| day.is_none() || group.day == day) {
            counts.merge(&group.counts);
            let (tries, records) = &mut strata[group.stratum];
            *records = (*records + group.counts.messages as usize).min(self.precision.overall.records);
            merge_into(tries, &group.tries, capacity);
        }
        let mut decoded = Decoded::new(self.decoded.catalog().clone());
        self.sample.read(
            |label| day.is_none_or(|day| label.day == day),
            |label, message| {
                if let (Some(tries), records) = &mut strata[label.stratum]
                    && read_row(&mut decoded, message)
                {
                    tries.add_sampled(&decoded, message.position, *records);
                }
                ControlFlow::Continue(())
            },
        );
        for (stratum, (tries, _)) in strata.iter_mut().enumerate() {
            let roots = tries.iter_mut().flat_map(|tries| &mut tries.0);
            roots.for_each(|trie| trie.scale_up(self.sample.is_whole(stratum), capacity.hash_slots));
        }
        (counts, strata.into_iter().map(|(tries, _)| tries).collect())
    }

    fn assemble(&self, day: Option<Timestamp>, rules: &TopicRules) -> Profile {
        let (mut counts, strata) = self.estimate(day);
        let (mut layout, capacity) = (self.layout.clone(), self.visit.capacity.unlimited());
        layout.is_text = self.is_mostly_text();
        let numbers = counts.wire.formats[0].iter().filter(|(format, _)| format.encoding == Encoding::BinaryNumber);
        let are_numbers = numbers.map(|(_, seen)| seen.tally.count).sum::<u64>() * 2 > counts.texts.count;
        layout.is_numeric = if counts.texts.count > 0 { layout.is_text && are_numbers } else { layout.is_numeric };
        let mut undecodable = counts.undecodable;
        if !layout.is_text {
            undecodable.merge(counts.texts);
            counts.wire.formats[0].retain(|format, _| !format.encoding.is_unstructured());
        }

        // In order of name, so that the order of the records has no say in how estimates are rounded.
        let mut strata = Vec::from_iter(self.strata.iter().zip(strata).filter_map(|(it, tries)| Some((it, tries?))));
        strata.sort_by_key(|(stratum, _)| (&stratum.segment, stratum.class as u8));
        let (mut all, mut snapshot, mut segments) = (None, None, BTreeMap::new());
        for (stratum, tries) in strata {
            match (stratum.class, &stratum.segment) {
                (Class::Text, _) if !layout.is_text => {}
                (Class::Snapshot, _) => merge_into(&mut snapshot, &tries, capacity),
                (Class::Plain, Some(name)) => _ = segments.insert(name.clone(), tries),
                _ if all.is_none() => all = Some(tries),
                _ => merge_into(&mut all, &tries, capacity),
            }
        }
        self.learn_schema_names(&mut layout, segments.keys());
        // A lone schema's records are the totals over again.
        let has_lone_schema = layout.segment_by.is_none() && layout.split == Some(Split::Schema) && !layout.is_split();
        let is_shown =
            |name: &str| day.is_none() && (!has_lone_schema || rules.selected_segments().any(|it| it == name));
        if all.is_none() && segments.first_key_value().is_some_and(|(name, _)| !is_shown(name)) {
            all = segments.pop_first().map(|(_, tries)| tries);
        }
        segments.values().for_each(|tries| merge_into(&mut all, tries, capacity));
        segments.retain(|name, _| is_shown(name));
        let mut all = all.unwrap_or_else(|| Tries::new(&layout, capacity));
        let streamed = snapshot.map(|snapshot| {
            let streamed = all.clone();
            all.merge(&snapshot, capacity);
            if layout.segment_by.is_none() && is_shown(Operation::Read.code()) {
                segments.insert(Operation::Read.code().to_owned(), snapshot);
            }
            streamed
        });

        layout.purged_keys.clone_from(&rules.purged_keys);
        let mut maps = std::mem::take(&mut layout.maps);
        all.0.iter_mut().for_each(|trie| trie.find_maps(rules, capacity, &mut maps));
        maps.retain(|map| personal::without_keys(&map.path, |object, key| layout.is_purged(object, key)).is_none());
        layout.maps = maps;
        // A comparison of two data sets takes each record at its word.
        let copies = if self.precision.is_window { self.sample.copies() } else { Copies::default() };
        let finish = |mut tries: Tries| {
            tries.conform(&layout, capacity);
            flatten(&tries, copies)
        };
        let mut profile = Profile {
            messages: counts.messages,
            tombstones: counts.tombstones,
            rowless: counts.rowless,
            undecodable: undecodable.count,
            first_undecodable: undecodable.first(),
            refusal: match &counts.refusal {
                Some(refusal) if undecodable.first() == counts.undecodable.first() => Some(refusal.to_string()),
                _ if are_numbers => undecodable.first().map(|_| Refusal::Unknown.to_string()),
                _ => undecodable.first().map(|_| "it is plain text, unlike the others".to_owned()),
            },
            refused: self.visit.refused,
            wire: counts.wire,
            digests: self.digests.clone(),
            copies,
            fields: finish(all),
            streamed: streamed.map(finish),
            segments: segments.into_iter().map(|(name, tries)| (name, finish(tries))).collect(),
            layout,
            is_shallow: false,
            breaches: BTreeMap::new(),
        };
        protect(&mut profile, rules);
        profile.withhold_names(rules);
        profile
    }

    fn learn_schema_names<'a>(&self, layout: &mut Layout, names: impl Iterator<Item = &'a String>) {
        if layout.segment_by.is_none() && layout.split == Some(Split::Schema) {
            let unknown = names.filter(|name| !self.layout.schema_names.contains(*name));
            layout.schema_names.extend(unknown.take(MAX_SEGMENTS.saturating_sub(layout.schema_names.len())).cloned());
        }
    }
}

fn merge_into(ours: &mut Option<Tries>, theirs: &Tries, capacity: Capacity) {
    match ours {
        Some(ours) => ours.merge(theirs, capacity),
        None => *ours = Some(theirs.clone()),
    }
}

fn flatten(tries: &Tries, copies: Copies) -> Fields {
    let mut fields = Vec::new();
    tries.0.iter().for_each(|trie| trie.list(u64::MAX, false, &mut fields));
    // Statistics are large, so they are made only once they are in order.
    fields.sort_unstable_by_key(|field| &field.node.id);
    fields.iter().map(|field| (field.node.id.clone(), field.stats(copies))).collect()
}

fn protect(profile: &mut Profile, rules: &TopicRules) {
    let by_a_pick = lists::sensitive_by_a_pick(&profile.fields, rules);
    for (id, stats) in &mut profile.fields {
        let is_named_so = stats.values.total > 0 && (stats.name_hints.is_sensitive || by_a_pick.contains(id));
        let verdict = rules.sensitivity(id).or(is_named_so.then_some(true));
        stats.protect(id, verdict);
        let verdict = if stats.sensitive { Some(true) } else { verdict };
        let others = profile.segments.values_mut().chain(&mut profile.streamed);
        others.filter_map(|fields| fields.get_mut(id)).for_each(|stats| stats.protect(id, verdict));
    }
    let discriminators = profile.layout.discriminators();
    if !discriminators.is_empty() {
        let renamed = std::mem::take(&mut profile.segments)
            .into_iter()
            .map(|(name, fields)| (privacy::segment_name(rules, &discriminators, name), fields));
        profile.segments = renamed.collect();
    }
}
