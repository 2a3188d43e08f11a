//! Reduces a field's sketches to single figures. Each is a rate (a share from 0 to 1) or a level (a mean, mostly of
//! logarithms).

use super::{
    Salt,
    reference::ReferenceProfile,
    series::{Figure, Reading},
};
use topicdrift_model::Position;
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
    Format(TextFormat),
    /// Text that has none of the field's known patterns.
    NewPattern,
    /// The share of the value with this fingerprint.
    Value(u64),
    /// The share of the most frequent value that is not among the reference's common values.
    UnusualValue,
    /// Values of a set in a new case or padding.
    Respelled,
    /// The share of values that repeat an earlier one in their block.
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
    AtLongest,
    /// Texts longer than this.
    Longer(u32),
    ArrayLength,
    /// Hours from the record's time to the field's.
    Lag,
    Undecodable,
    Volume,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextFormat {
    Numeric,
    Date,
    Uuid,
    Upper,
    Lower,
    Padded,
    Zoned,
    NotAscii,
}

impl TextFormat {
    pub const ALL: [Self; 8] =
        [Self::Numeric, Self::Date, Self::Zoned, Self::Uuid, Self::Upper, Self::Lower, Self::Padded, Self::NotAscii];

    /// Whether text with these traits has this format, or `None` if the format does not apply to such text.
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
    /// The rates that are the same for every field, as opposed to those of a particular value or length.
    pub const INDEXED_RATES: [Self; 34] = {
        use {Statistic::*, TextFormat::*, ValueType as Kind};
        #[rustfmt::skip]
        let all = [
            Type(Kind::String), Type(Kind::Number), Type(Kind::Boolean), Type(Kind::Object), Type(Kind::Array),
            Type(Kind::Bytes), Format(Numeric), Format(Date), Format(Uuid), Format(Upper), Format(Lower),
            Format(Padded), Format(Zoned), Format(NotAscii), Decimals(0), Decimals(1), Decimals(2), Decimals(3),
            Decimals(4), Decimals(5), Decimals(6), Missing, Null, Empty, Garbled, NewPattern, UnusualValue, Respelled,
            Repeats, Negative, Zero, FarAbove, FarBelow, AtLongest,
        ];
        all
    };

    /// Its place in [`Self::INDEXED_RATES`].
    #[inline]
    pub fn index(self) -> Option<u8> {
        use Statistic::*;
        Some(match self {
            Type(kind) => kind as u8,
            Format(format) => 6 + format as u8,
            Decimals(places @ 0..=6) => 14 + places,
            Missing => 21,
            Null => 22,
            Empty => 23,
            Garbled => 24,
            NewPattern => 25,
            UnusualValue => 26,
            Respelled => 27,
            Repeats => 28,
            Negative => 29,
            Zero => 30,
            FarAbove => 31,
            FarBelow => 32,
            AtLongest => 33,
            _ => return None,
        })
    }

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

    /// Whether it is measured against the field's reference profile.
    pub fn uses_reference(self) -> bool {
        use Statistic::*;
        matches!(self, Value(_) | UnusualValue | Respelled | NewPattern | FarAbove | FarBelow | Longer(_))
    }

    /// Its name in a baseline file. A value's share goes under the value.
    pub fn name(self) -> Option<String> {
        let name = match self {
            Self::Missing => "missing",
            Self::Null => "null",
            Self::Empty => "empty",
            Self::Type(kind) => kind.name(),
            Self::Garbled => "garbled",
            Self::Format(format) => {
                ["numeric", "date", "uuid", "upper_case", "lower_case", "padded", "zoned", "non_ascii"][format as usize]
            }
            Self::NewPattern => "new_pattern",
            Self::UnusualValue => "unusual_value",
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
            Self::AtLongest => "at_longest",
            Self::Longer(_) => "past_cut",
            Self::ArrayLength => "log_array_length",
            Self::Lag => "lag_hours",
            Self::Value(_) | Self::Undecodable | Self::Volume => return None,
        };
        Some(name.to_owned())
    }

    pub fn named(name: &str, length_cap: Option<u32>) -> Option<Self> {
        use Statistic::*;
        let levels = [Variety, Magnitude, TextLength, ArrayLength, Lag];
        let mut all = Self::INDEXED_RATES.into_iter().chain(levels).chain(length_cap.map(Longer));
        all.find(|statistic| statistic.name().is_some_and(|own| own == name))
    }

    /// Its value in one block, or `None` when the block holds nothing that the statistic is about.
    pub fn figure(self, stats: &FieldStats, reference: &ReferenceProfile, salt: Salt) -> Option<Figure> {
        self.read(stats, reference, salt).map(|reading| reading.figure)
    }

    /// The block's first record that pulls the figure up if `rising`, or else down.
    pub fn first_record(
        self,
        rising: bool,
        stats: &FieldStats,
        reference: &ReferenceProfile,
        salt: Salt,
    ) -> Option<Position> {
        self.read(stats, reference, salt)?.first(rising)
    }

    /// Inlined so that `figure`, which runs for every statistic of every block, does no work on positions.
    #[inline(always)]
    fn read(self, stats: &FieldStats, reference: &ReferenceProfile, salt: Salt) -> Option<Reading> {
        let is_exact = matches!(self, Self::Null | Self::Empty | Self::Type(_) | Self::Repeats);
        let evidence = if is_exact { stats.records } else { stats.evidence() };
        let split = |hits: Tally, others: Tally| Reading::rate(hits, others, evidence);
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
            Self::Format(format) => {
                let having = |answer: bool| texts.traits.select(|traits| format.test(traits) == Some(answer));
                split(having(true), having(false))
            }
            Self::NewPattern => {
                among(texts.shapes.select(|shape| !reference.shapes.contains(&shape)), texts.shapes.total())
            }
            Self::Value(fingerprint) => {
                let value = values.common.iter().find(|value| salt.fingerprint(value.hash) == fingerprint);
                // A profile file lists only a few of many values, and so cannot show that one is absent.
                let is_telling = values.is_complete() || values.estimate.is_some();
                among(value.map(|value| value.tally).or(is_telling.then(Tally::default))?, values.total)
            }
            Self::UnusualValue => {
                let top = top_unusual(stats, reference, salt).map_or_else(Tally::default, |value| value.tally);
                // Some value or other repeats once or twice by chance.
                among(top.with_count(top.count.saturating_sub(2)), values.total)
            }
            Self::Respelled => {
                let is_respelled = |value: &&Counted| reference.respellings.contains(&salt.fingerprint(value.hash));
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
                Some(Reading::level(mean, variance, shown, numbers.select(|value| value != 0.0), evidence))
            }
            Self::Negative => split(numbers.select(|value| value < 0.0), numbers.select(|value| value > 0.0)),
            Self::Zero => split(numbers.select(|value| value == 0.0), numbers.select(|value| value != 0.0)),
            Self::FarAbove | Self::FarBelow => {
                let (low, high) = reference.fences?;
                let is_far = |size: f64| if self == Self::FarAbove { size > high } else { size > 0.0 && size < low };
                among(numbers.select(|value| is_far(value.abs())), numbers.total())
            }
            Self::Decimals(places) => {
                let decimals = &stats.numbers.decimals;
                split(decimals.select(|had| had > places), decimals.select(|had| had <= places))
            }
            Self::TextLength => typical_length(&texts.lengths, evidence),
            Self::ArrayLength => typical_length(&stats.arrays, evidence),
            Self::AtLongest => {
                // One long value that repeats is no sign of truncation, unless the usual long values have gone.
                let (longest, pile) = texts.lengths.table.iter().next_back()?;
                let commonest =
                    values.common.first().filter(|_| reference.long_length.is_none_or(|long| longest >= long));
                let repeated = commonest.map_or(1, |value| value.tally.count);
                among(pile.with_count(pile.count.saturating_sub(repeated)), texts.traits.total())
            }
            Self::Longer(cap) => among(texts.lengths.table.select(|length| length > cap), texts.traits.total()),
            Self::Lag => {
                let hours = |share: f64| stats.lags.quantile(share).map(|seconds| seconds / 3600.0);
                let (median, spread) = (hours(0.5)?, hours(0.75)? - hours(0.25)?);
                Some(Reading::level(median, spread * spread, median, stats.lags.select(|_| true), evidence))
            }
            Self::Undecodable | Self::Volume => None,
        }
    }
}

pub fn top_unusual<'a>(stats: &'a FieldStats, reference: &ReferenceProfile, salt: Salt) -> Option<&'a Counted> {
    stats.values.common.iter().find(|value| !reference.common_values.contains(&salt.fingerprint(value.hash)))
}

/// Judged on logarithms, which a few very long values cannot sway, and shown as the plain mean.
#[inline]
fn typical_length(lengths: &Lengths, records: u64) -> Option<Reading> {
    let (mean, variance) = moments(lengths.table.iter().map(|(length, tally)| (f64::from(length).ln(), tally.count)))?;
    let all = lengths.table.select(|_| true);
    Some(Reading::level(mean, variance, lengths.sum as f64 / all.count as f64, all, records))
}

/// Unlike a distinct count, the chance that two values collide does not grow with the window.
#[inline]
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
        stats.evidence(),
    ))
}
