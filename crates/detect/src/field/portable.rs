//! One field in a baseline file: rounded figures under plain names, with no hash, offset or time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FieldBaseline, Histories, History, MONOTONICITY_STEPS, Monotonicity, Regime};
use crate::{
    Salt,
    reference::ReferenceProfile,
    series::{Norm, Series, digits, points_for, rough_share, roughly},
    statistic::Statistic,
    value_set::{Spelling, ValueSet},
};
use topicdrift_model::FieldId;
use topicdrift_profile::{ValueType, sketch::SMALL_SET, text::spell_shape};

/// A rate that has kept to a bound for fewer observations says nothing yet.
const LEAST_RECORD: f32 = 100.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PortableField {
    /// Values seen, null or not, and then of each type.
    seen: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    types: BTreeMap<ValueType, u64>,
    /// Texts that were looked into.
    #[serde(skip_serializing_if = "Option::is_none")]
    documents: Option<u64>,
    /// Names from `TRAITS`, separated by spaces.
    #[serde(skip_serializing_if = "String::is_empty")]
    traits: String,
    /// The names of the rates that have only been 1, or 0.
    #[serde(skip_serializing_if = "String::is_empty")]
    always: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    never: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    patterns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    far_outside: Option<(f64, f64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    long_length: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cut_at_length: Option<u32>,
    /// The texts of a set, and then its numbers and booleans.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    values: BTreeMap<String, PortableShare>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    literals: BTreeMap<String, PortableShare>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    statistics: BTreeMap<String, Norm>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(untagged, expecting = "a share, or a statistic with all of its figures")]
enum PortableShare {
    Plain(f64),
    Followed(Norm),
}

const TRAITS: [&str; 12] = [
    "sensitive",
    "young",
    "late",
    "set",
    "growing",
    "successive",
    "varied",
    "withheld",
    "unique",
    "sequence",
    "climbing",
    "near_record_time",
];

/// Objects and arrays never get a reference profile.
fn has_scalars(types: [u64; 6]) -> bool {
    ValueType::ALL
        .into_iter()
        .any(|kind| !matches!(kind, ValueType::Object | ValueType::Array) && types[kind as usize] > 0)
}

fn sorted_words(mut words: Vec<String>) -> String {
    words.sort();
    words.join(" ")
}

impl FieldBaseline {
    pub fn export(&self, salt: Salt) -> PortableField {
        let reference = &self.reference;
        let members = self.values.spelled(self.types, salt).filter(|_| !self.is_sensitive);
        // A value with no label cannot be exported, so whoever imports the field learns its common values again.
        let is_withheld = members.is_none() && (!self.values.has_overflowed() || !reference.common_values.is_empty());
        let is_successive = self.values.turnover.is_routine();
        let traits = [
            self.is_sensitive,
            self.builder.is_some() && has_scalars(self.types),
            self.is_late,
            reference.is_set,
            self.values.is_growing() && members.is_some() && !is_successive,
            is_successive,
            self.values.has_overflowed(),
            is_withheld || (members.as_ref().is_some_and(Vec::is_empty) && self.regime.is_some()),
            reference.is_unique,
            reference.is_sequence,
            self.climbs(),
            reference.follows_clock,
        ];
        let has_size = !self.is_sensitive && !self.climbs() && !is_successive;
        let types = ValueType::ALL.into_iter().zip(self.types).filter(|(_, count)| *count > 0);
        let mut patterns: Vec<String> = reference.shapes.iter().map(|shape| spell_shape(*shape)).collect();
        // The commonest stays first, since summaries quote it.
        patterns.get_mut(1..).unwrap_or_default().sort();
        let mut field = PortableField {
            seen: roughly(self.present),
            documents: (self.documents > 0).then(|| roughly(self.documents)),
            types: types.map(|(kind, count)| (kind, roughly(count))).collect(),
            traits: TRAITS
                .iter()
                .zip(traits)
                .filter_map(|(name, has)| has.then_some(*name))
                .collect::<Vec<_>>()
                .join(" "),
            patterns,
            far_outside: reference
                .fences
                .filter(|_| has_size)
                .map(|(low, high)| (digits(low, 3), digits(high.min(1e308), 3))),
            long_length: reference.long_length,
            cut_at_length: reference.length_cap,
            ..PortableField::default()
        };
        let (mut always, mut never) = (Vec::new(), Vec::new());
        for statistic in self.histories.statistics() {
            let travels = match statistic {
                Statistic::Magnitude | Statistic::FarAbove | Statistic::FarBelow | Statistic::Remote => has_size,
                // What these are measured against is learned again.
                Statistic::Untimely | Statistic::Frozen => false,
                Statistic::UnusualValue => !is_withheld && !is_successive,
                Statistic::Longer(length) => Some(length) == reference.length_cap,
                _ => true,
            };
            let Some(name) = statistic.name().filter(|_| travels) else { continue };
            if let Some(series) = self.histories.series(statistic) {
                field.statistics.extend(series.norm(statistic.is_rate()).map(|norm| (name, norm)));
            } else if let Some(rate) = self.histories.constant(statistic).filter(|rate| rate.weight >= LEAST_RECORD) {
                if rate.is_one { &mut always } else { &mut never }.push(name);
            }
        }
        (field.always, field.never) = (sorted_words(always), sorted_words(never));
        for (spelling, fingerprint, share) in members.into_iter().flatten().filter(|_| !is_successive) {
            let series = self.histories.series(Statistic::Value(fingerprint));
            let share = series
                .and_then(|series| series.norm(true))
                .map_or(PortableShare::Plain(rough_share(share)), PortableShare::Followed);
            match spelling {
                Spelling::Text(text) => field.values.insert(text, share),
                Spelling::Literal(literal) => field.literals.insert(literal, share),
            };
        }
        field
    }

    /// The error is a clause that follows the field's name.
    pub fn import(id: &FieldId, field: &PortableField, salt: Salt) -> Result<Self, String> {
        if let Some(unknown) = field.traits.split_whitespace().find(|name| !TRAITS.contains(name)) {
            return Err(format!("has the unknown trait {unknown:?}"));
        }
        let [
            is_sensitive,
            is_young,
            is_late,
            is_set,
            is_growing,
            is_successive,
            is_varied,
            is_withheld,
            is_unique,
            is_sequence,
            climbs,
            follows_clock,
        ] = TRAITS.map(|name| field.traits.split_whitespace().any(|held| held == name));
        let seen = roughly(field.seen);
        let constant = |is_one| {
            let record = seen.max(LEAST_RECORD as u64);
            History::constant(is_one, record as f32, points_for(record))
        };
        let named = |name: &str| {
            Statistic::named(name, field.cut_at_length).ok_or_else(|| format!("has the unknown statistic {name:?}"))
        };
        let followed = |statistic: Statistic, norm: &Norm| {
            norm.check(statistic.is_rate()).map(|()| (statistic, History::Series(Series::from_norm(norm))))
        };
        let mut histories = Vec::new();
        for (names, is_one) in [(&field.always, true), (&field.never, false)] {
            for name in names.split_whitespace() {
                let rate = Some(named(name)?).filter(|statistic| statistic.is_rate());
                histories.push((rate.ok_or_else(|| format!("has {name:?} among its rates"))?, constant(is_one)));
            }
        }
        for (name, norm) in &field.statistics {
            histories.push(followed(named(name)?, norm)?);
        }

        let texts = field.values.iter().map(|(text, share)| (Spelling::Text(text.clone()), share));
        let literals = field.literals.iter().map(|(literal, share)| (Spelling::Literal(literal.clone()), share));
        let (mut members, mut common_values) = (Vec::new(), Vec::new());
        for (spelling, share) in texts.chain(literals) {
            let statistic = Statistic::Value(spelling.fingerprint(salt));
            let (history, share) = match share {
                PortableShare::Followed(norm) => (Some(followed(statistic, norm)?), norm.usual),
                PortableShare::Plain(share @ 0.0..=1.0) => {
                    ((*share == 1.0).then(|| (statistic, constant(true))), *share)
                }
                PortableShare::Plain(_) => return Err("has a share out of range".to_owned()),
            };
            common_values.extend(history.is_some().then(|| spelling.fingerprint(salt)));
            histories.extend(history);
            members.push((spelling, share));
        }
        if members.len() > SMALL_SET || field.patterns.len() > SMALL_SET || histories.len() > 4 * SMALL_SET {
            return Err(format!("has over {SMALL_SET} values or patterns"));
        }
        let types = ValueType::ALL.map(|kind| roughly(field.types.get(&kind).copied().unwrap_or(0)));
        let mut values = match is_varied {
            true => ValueSet::overflowed(),
            false => ValueSet::of(members, roughly(types.iter().sum()), is_growing, salt),
        };
        values.turnover.set_routine(is_successive);
        let shape = |pattern: &String| pattern.chars().fold(0u64, |shape, symbol| shape << 8 | u64::from(symbol as u8));
        let draft = Self::new(id, is_late);
        // A file may spell one value in two ways.
        let mut known = Histories::default();
        known.extend(histories);
        Ok(Self {
            types,
            present: seen,
            documents: roughly(field.documents.unwrap_or(0)),
            last_new_key: types[ValueType::Object as usize],
            is_sensitive,
            values,
            reference: ReferenceProfile {
                usual_lags: None,
                common_values: common_values.into(),
                is_set,
                respellings: Vec::new(),
                is_unique,
                shapes: field.patterns.iter().map(shape).collect(),
                fences: field.far_outside,
                long_length: field.long_length,
                length_cap: field.cut_at_length,
                follows_clock,
                is_sequence,
            },
            builder: (is_young || !has_scalars(types)).then(Box::default),
            regime: (is_withheld && !is_young).then(Regime::accepted),
            histories: known,
            monotonicity: Monotonicity {
                last: None,
                steps: MONOTONICITY_STEPS,
                rises: if climbs { MONOTONICITY_STEPS } else { 0 },
            },
            ..draft
        })
    }
}
