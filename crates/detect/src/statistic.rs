//! Reduces a field's sketches to single figures, each a rate or a level.

use super::{Salt, landmarks::Landmarks, series::Reading};
use topicdrift_profile::{
    FieldStats, ValueType,
    sketch::{Counted, Lengths, Tally, moments},
    text,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    Missing,
    Null,
    Empty,
    Type(ValueType),
    Garbled,
    Look(Look),
    /// Text that has none of the field's known patterns.
    OddShape,
    /// The share of the value with this fingerprint.
    Value(u64),
    /// The share of the commonest value that is not habitual.
    Upstart,
    /// Values of a set in a new case or padding.
    Respelled,
    Repeats,
    /// The logarithm of how many equally common values would collide as often.
    Variety,
    /// The mean logarithm of the numbers' sizes.
    Magnitude,
    Negative,
    Zero,
    FarAbove,
    FarBelow,
    /// Numbers with more decimal places than this.
    Decimals(u8),
    TextLength,
    /// Texts of the greatest length.
    Pile,
    /// Texts longer than this.
    Longer(u32),
    ArrayLength,
    /// Hours from the record's time to the field's.
    Lag,
    Undecodable,
    Volume,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Look {
    Numeric,
    Date,
    Uuid,
    Upper,
    Lower,
    Padded,
    Zoned,
    NotAscii,
}

impl Look {
    pub const ALL: [Self; 8] =
        [Self::Numeric, Self::Date, Self::Zoned, Self::Uuid, Self::Upper, Self::Lower, Self::Padded, Self::NotAscii];

    /// Whether text with these traits has the look, or `None` if the question does not arise.
    fn test(self, traits: u16) -> Option<bool> {
        let case = Some(traits & (text::HAS_UPPER | text::HAS_LOWER))
            .filter(|case| *case != 0 && traits & (text::DATE | text::NUMERIC) == 0);
        match self {
            Self::Numeric => Some(traits & text::NUMERIC != 0),
            Self::Date => Some(traits & text::DATE != 0),
            Self::Zoned => (traits & text::DATE != 0).then_some(traits & text::ZONED != 0),
            Self::NotAscii => Some(traits & text::NOT_ASCII != 0),
            Self::Uuid => Some(traits & text::UUID != 0),
            Self::Padded => Some(traits & text::PADDED != 0),
            Self::Upper => case.map(|case| case == text::HAS_UPPER),
            Self::Lower => case.map(|case| case == text::HAS_LOWER),
        }
    }
}

impl Statistic {
    pub fn is_rate(self) -> bool {
        !matches!(
            self,
            Self::Variety | Self::Magnitude | Self::TextLength | Self::ArrayLength | Self::Lag | Self::Volume
        )
    }

    /// Whether it is about the values themselves, and not about how often there is one.
    pub fn is_of_content(self) -> bool {
        !matches!(self, Self::Missing | Self::Null | Self::Empty | Self::ArrayLength)
    }

    /// Whether it is measured against the field's landmarks.
    pub fn has_landmark(self) -> bool {
        use Statistic::*;
        matches!(self, Value(_) | Upstart | Respelled | OddShape | FarAbove | FarBelow | Longer(_))
    }

    /// Its name in a baseline file. A value's share goes under the value.
    pub fn name(self) -> Option<String> {
        let name = match self {
            Self::Missing => "missing",
            Self::Null => "null",
            Self::Empty => "empty",
            Self::Type(kind) => kind.name(),
            Self::Garbled => "garbled",
            Self::Look(look) => {
                ["numeric", "date", "uuid", "upper_case", "lower_case", "padded", "zoned", "non_ascii"][look as usize]
            }
            Self::OddShape => "new_pattern",
            Self::Upstart => "unusual_value",
            Self::Respelled => "respelled",
            Self::Repeats => "duplicate",
            Self::Variety => "log_variety",
            Self::Magnitude => "log_size",
            Self::Negative => "negative",
            Self::Zero => "zero",
            Self::FarAbove => "far_above",
            Self::FarBelow => "far_below",
            Self::Decimals(places) => return Some(format!("over_{places}_decimals")),
            Self::TextLength => "log_text_length",
            Self::Pile => "at_longest",
            Self::Longer(_) => "past_cut",
            Self::ArrayLength => "log_array_length",
            Self::Lag => "lag_hours",
            Self::Value(_) | Self::Undecodable | Self::Volume => return None,
        };
        Some(name.to_owned())
    }

    pub fn named(name: &str, length_cap: Option<u32>) -> Option<Self> {
        use Statistic::*;
        let rates = [
            Missing, Null, Empty, Garbled, OddShape, Upstart, Respelled, Repeats, Negative, Zero, FarAbove, FarBelow,
            Pile,
        ];
        let levels = [Variety, Magnitude, TextLength, ArrayLength, Lag];
        let families =
            ValueType::ALL.map(Type).into_iter().chain(self::Look::ALL.map(Look)).chain((0..=6).map(Decimals));
        let mut all = rates.into_iter().chain(levels).chain(families).chain(length_cap.map(Longer));
        all.find(|statistic| statistic.name().is_some_and(|own| own == name))
    }

    /// `None` when the batch holds nothing that the statistic is about.
    pub fn read(self, stats: &FieldStats, landmarks: &Landmarks, salt: Salt) -> Option<Reading> {
        let split = |hits: Tally, others: Tally| Reading::rate(hits, others, stats.records);
        let among = |hits: Tally, total: u64| split(hits, stats.filled().with_count(total.saturating_sub(hits.count)));
        let (texts, numbers, values) = (&stats.text, &stats.numbers.histogram, &stats.values);
        match self {
            Self::Missing => Reading::rate(stats.missing, stats.present(), stats.parent_records),
            Self::Null => split(stats.nulls, stats.filled()),
            Self::Empty => {
                among(stats.empty, stats.of_type(ValueType::String).count + stats.of_type(ValueType::Array).count)
            }
            Self::Type(kind) => among(stats.of_type(kind), stats.filled().count),
            Self::Garbled => among(texts.traits.select(|traits| traits & text::GARBLED != 0), texts.traits.total()),
            Self::Look(look) => {
                let having = |answer: bool| texts.traits.select(|traits| look.test(traits) == Some(answer));
                split(having(true), having(false))
            }
            Self::OddShape => {
                among(texts.shapes.select(|shape| !landmarks.shapes.contains(&shape)), texts.shapes.total())
            }
            Self::Value(fingerprint) => {
                let value = values.common.iter().find(|value| salt.fingerprint(value.hash) == fingerprint);
                // An incomplete list cannot show that a value is absent.
                among(value.map(|value| value.tally).or(values.is_complete().then(Tally::default))?, values.total)
            }
            Self::Upstart => {
                let top = upstart(stats, landmarks, salt).map_or_else(Tally::default, |value| value.tally);
                // Some value or other repeats once or twice by chance.
                among(top.with_count(top.count.saturating_sub(2)), values.total)
            }
            Self::Respelled => {
                let is_respelled = |value: &&Counted| landmarks.respellings.contains(&salt.fingerprint(value.hash));
                among(values.common.iter().filter(is_respelled).map(|value| value.tally).sum(), values.total)
            }
            Self::Repeats => {
                let first =
                    values.common.iter().filter(|value| value.tally.count > 1).map(|value| value.tally).sum::<Tally>();
                among(first.with_count(values.repeats.0), values.repeats.1)
            }
            Self::Variety => variety(stats),
            Self::Magnitude => {
                let sizes = numbers
                    .iter()
                    .filter(|(value, _)| *value != 0.0)
                    .map(|(value, tally)| (value.abs().ln(), tally.count));
                let (mean, variance) = moments(sizes)?;
                let shown = numbers.quantile(0.5).filter(|_| !stats.sensitive).unwrap_or(0.0);
                Some(Reading::level(mean, variance, shown, numbers.select(|value| value != 0.0), stats.records))
            }
            Self::Negative => split(numbers.select(|value| value < 0.0), numbers.select(|value| value > 0.0)),
            Self::Zero => split(numbers.select(|value| value == 0.0), numbers.select(|value| value != 0.0)),
            Self::FarAbove | Self::FarBelow => {
                let (low, high) = landmarks.fences?;
                let is_far = |size: f64| if self == Self::FarAbove { size > high } else { size > 0.0 && size < low };
                among(numbers.select(|value| is_far(value.abs())), numbers.total())
            }
            Self::Decimals(places) => {
                let decimals = &stats.numbers.decimals;
                split(decimals.select(|had| had > places), decimals.select(|had| had <= places))
            }
            Self::TextLength => typical_length(&texts.lengths, stats.records),
            Self::ArrayLength => typical_length(&stats.arrays, stats.records),
            Self::Pile => {
                // One long value that repeats is no pile, unless the usual long ones have gone.
                let (longest, pile) = texts.lengths.table.iter().next_back()?;
                let commonest =
                    values.common.first().filter(|_| landmarks.long_length.is_none_or(|long| longest >= long));
                let repeated = commonest.map_or(1, |value| value.tally.count);
                among(pile.with_count(pile.count.saturating_sub(repeated)), texts.traits.total())
            }
            Self::Longer(cap) => among(texts.lengths.table.select(|length| length > cap), texts.traits.total()),
            Self::Lag => {
                let hours = |share: f64| stats.lags.quantile(share).map(|seconds| seconds / 3600.0);
                let (median, spread) = (hours(0.5)?, hours(0.75)? - hours(0.25)?);
                Some(Reading::level(median, spread * spread, median, stats.lags.select(|_| true), stats.records))
            }
            Self::Undecodable | Self::Volume => None,
        }
    }
}

pub fn upstart<'a>(stats: &'a FieldStats, landmarks: &Landmarks, salt: Salt) -> Option<&'a Counted> {
    stats.values.common.iter().find(|value| !landmarks.habitual.contains(&salt.fingerprint(value.hash)))
}

/// Judged on logarithms, which a few very long values cannot sway, and shown as the plain mean.
fn typical_length(lengths: &Lengths, records: u64) -> Option<Reading> {
    let (mean, variance) = moments(lengths.table.iter().map(|(length, tally)| (f64::from(length).ln(), tally.count)))?;
    let all = lengths.table.select(|_| true);
    Some(Reading::level(mean, variance, lengths.sum as f64 / all.count as f64, all, records))
}

/// Unlike a distinct count, the chance that two values collide does not grow with the window.
fn variety(stats: &FieldStats) -> Option<Reading> {
    const MOST: f64 = 1000.0;
    let values = &stats.values;
    if values.total < 30 {
        return None;
    }
    let pairs = |count: u64| count as f64 * (count as f64 - 1.0);
    let collisions: f64 = values.common.iter().map(|value| pairs(value.tally.count)).sum();
    let effective = (pairs(values.total) / collisions.max(1.0)).clamp(1.0, MOST);
    let variance = values.total as f64 * 2.0 / (collisions + 2.0);
    Some(Reading::level(
        effective.ln(),
        variance.clamp(1.0, 30.0),
        values.distinct as f64,
        stats.filled(),
        stats.records,
    ))
}
