//! Checks every record against the rules that a profile cannot judge.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use topicdrift_config::{Salt, TopicRules};
use topicdrift_decode::{Catalog, Decoded};
use topicdrift_model::{Position, Timestamp};
use topicdrift_profile::Breaches;
use topicdrift_rules::{Record, Rule, SchemaRules, Test, Verdict, Volume};

/// The values that one `unique` rule remembers, at up to 36 bytes each.
const MAX_REMEMBERED: usize = 1_000_000;
/// 1980. Records from a file that gives no times have made-up ones before this.
const EARLIEST_REAL_TIME: Timestamp = Timestamp(315_532_800_000);

/// When each value last came, by its fingerprint.
pub type Times = FxHashMap<u64, Timestamp>;

/// What the `unique` rules remember of complete blocks, by rule.
#[derive(Debug, Clone, Default)]
pub struct Seen(pub BTreeMap<u64, Times>);

/// Holds the counts of one block.
#[derive(Debug, Default)]
pub struct Checker {
    checked: Vec<Checked>,
    /// Each `volume` rule's id, and its place among the topic's assertions.
    volumes: Vec<(u64, usize)>,
    seed: u64,
    /// How many of the catalog's schemas have added their rules.
    schemas_followed: usize,
}

#[derive(Debug)]
struct Checked {
    id: u64,
    /// Among the topic's assertions, which are only ever added to.
    place: usize,
    salt: Salt,
    breaches: Breaches,
    has_judged_earlier: bool,
    /// This block's values. They are kept apart from the state, since a restart reads the block again.
    fresh: Times,
}

pub fn has_real_time(at: Position) -> bool {
    at.timestamp >= EARLIEST_REAL_TIME
}

impl Checker {
    /// `seed` is that of the topic's salt.
    pub fn new(rules: &TopicRules, seed: u64) -> Self {
        let mut checker = Self { seed, ..Self::default() };
        checker.take_rules(rules, 0);
        checker
    }

    fn take_rules(&mut self, rules: &TopicRules, first: usize) {
        let mut salt = Salt::new(self.seed);
        salt.key = rules.hash_key;
        for (place, rule) in
            rules.assertions.iter().enumerate().skip(first).filter(|(_, it)| !it.is_read_from_profile())
        {
            let (id, (breaches, has_judged_earlier, fresh)) = (Rule::id_of(&rule.key()), Default::default());
            match rule.test {
                Test::Volume(_) => self.volumes.push((id, place)),
                _ => self.checked.push(Checked {
                    id,
                    place,
                    salt: salt.of(&rule.field),
                    breaches,
                    has_judged_earlier,
                    fresh,
                }),
            }
        }
    }

    /// Adds to `rules` what new schemas bring. Returns whether more fields are sensitive now.
    #[inline]
    pub fn follow_schemas(&mut self, catalog: &Catalog, rules: &mut TopicRules) -> bool {
        let Some(new) = catalog.terms_after(self.schemas_followed) else { return false };
        let (assertions, private_names) = (rules.assertions.len(), rules.private_names.len());
        self.schemas_followed += new.len();
        new.iter().for_each(|(part, terms)| rules.follow_schema(SchemaRules::read(terms, *part)));
        self.take_rules(rules, assertions);
        rules.private_names.len() > private_names
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.checked.is_empty()
    }

    #[inline]
    pub fn volumes<'a>(&self, rules: &'a TopicRules) -> impl Iterator<Item = (u64, &'a Rule, &'a Volume)> {
        self.volumes.iter().filter_map(|(id, place)| {
            let rule = &rules.assertions[*place];
            if let Test::Volume(volume) = &rule.test { Some((*id, rule, volume)) } else { None }
        })
    }

    #[inline]
    pub fn has_volumes(&self) -> bool {
        !self.volumes.is_empty()
    }

    pub fn check(&mut self, rules: &TopicRules, seen: &Seen, (decoded, segment): (&Decoded, &str), at: Position) {
        let record = Record { decoded, segment, time: at.timestamp };
        for Checked { id, place, salt, breaches, fresh, .. } in &mut self.checked {
            let rule = &rules.assertions[*place];
            if rule.needs_times() && !has_real_time(at) {
                continue;
            }
            let mut is_repeat = |hash| {
                let Test::Unique(within) = rule.test else { return false };
                let fingerprint = salt.fingerprint(hash);
                let earlier = match fresh.len() < MAX_REMEMBERED {
                    true => fresh.insert(fingerprint, at.timestamp),
                    false => {
                        breaches.over_limit.add(at);
                        fresh.get(&fingerprint).copied()
                    }
                };
                let earlier = earlier.or_else(|| seen.0.get(id)?.get(&fingerprint).copied());
                earlier.is_some_and(|then| u128::from(then.0.abs_diff(at.timestamp.0)) < within.as_millis())
            };
            match rule.judge(record, &mut is_repeat) {
                Verdict::Absent => {}
                Verdict::TooCostly => breaches.over_limit.add(at),
                Verdict::Kept => breaches.observations += 1,
                verdict => {
                    breaches.observations += 1;
                    breaches.unfit += u64::from(verdict == Verdict::Unfit);
                    breaches.add_offender(at);
                }
            }
        }
    }

    /// Whether this is a rule that it checks, and no record of the block has broken it.
    pub fn is_kept(&self, rule: &Rule) -> bool {
        let id = Rule::id_of(&rule.key());
        self.checked.iter().any(|it| it.id == id && it.breaches.offenders.count == 0)
    }

    pub fn idle_rules<'a>(&self, rules: &'a TopicRules) -> impl Iterator<Item = &'a Rule> {
        let idle = self.checked.iter().filter(|it| !it.has_judged_earlier && it.breaches.observations == 0);
        idle.map(|it| &rules.assertions[it.place])
    }

    /// For [`Profile::breaches`](topicdrift_profile::Profile::breaches).
    pub fn breaches(&self) -> BTreeMap<u64, Breaches> {
        self.checked.iter().map(|it| (it.id, it.breaches.clone())).collect()
    }

    /// Starts a new block. `seen` takes the values of the last, and forgets those that no record from `now` on can repeat.
    pub fn end_block(&mut self, rules: &TopicRules, seen: &mut Seen, now: Timestamp) {
        let mut earlier = std::mem::take(&mut seen.0);
        for Checked { id, place, breaches, has_judged_earlier, fresh, .. } in &mut self.checked {
            *has_judged_earlier |= std::mem::take(breaches).observations > 0;
            let Test::Unique(within) = rules.assertions[*place].test else { continue };
            let mut times = earlier.remove(id).unwrap_or_default();
            times.extend(std::mem::take(fresh));
            times.retain(|_, time| time.plus(within) > now);
            if let Some(excess) = times.len().checked_sub(MAX_REMEMBERED + 1) {
                let newest_dropped = *Vec::from_iter(times.values().copied()).select_nth_unstable(excess).1;
                times.retain(|_, time| *time > newest_dropped);
                breaches.over_limit.count = 1;
            }
            seen.0.insert(*id, times);
        }
    }
}
