//! Reduces a field's sketches to the figure of each statistic.

use topicdrift_model::Position;
use topicdrift_profile::{
    Copies, FieldStats, Mark, ValueType,
    sketch::{Counted, Lengths, Tally, moments},
    text,
};

use super::Statistic;
use crate::{Salt, reference::ReferenceProfile, series::Figure};

/// A count of values: a `u64`, or a [`Tally`], which also knows its first record and is slower to add up.
trait Count: Copy + Default + From<Tally> + Into<u64> {
    fn add(&mut self, tally: Tally);

    fn with_count(self, count: u64) -> Self;
}

impl Count for u64 {
    fn add(&mut self, tally: Tally) {
        *self = self.saturating_add(tally.count);
    }

    fn with_count(self, count: u64) -> Self {
        count
    }
}

impl Count for Tally {
    fn add(&mut self, tally: Tally) {
        self.merge(tally);
    }

    fn with_count(self, count: u64) -> Self {
        Self { count, ..self }
    }
}

/// A figure, with the values that pull it up and those that pull it down.
type Reading<C> = Option<(Figure, [C; 2])>;

impl Statistic {
    /// Its value in one block, or `None` when the block holds nothing that the statistic is about.
    pub fn figure(self, stats: &FieldStats, reference: &ReferenceProfile, salt: Salt) -> Option<Figure> {
        self.read::<u64>(stats, reference, salt).map(|(figure, _)| figure)
    }

    /// The block's first record that pulls the figure up if `rising`, or else down.
    pub fn first_record(
        self,
        rising: bool,
        stats: &FieldStats,
        reference: &ReferenceProfile,
        salt: Salt,
    ) -> Option<Position> {
        let (_, [up, down]) = self.read::<Tally>(stats, reference, salt)?;
        // A tally that came from a file has no position.
        if rising { up } else { down }.first().filter(|first| *first != Position::default())
    }

    /// How many of the block's values pull a rate up if `rising`, or else down.
    pub fn count(self, rising: bool, stats: &FieldStats, reference: &ReferenceProfile, salt: Salt) -> Option<u64> {
        self.read::<u64>(stats, reference, salt).map(|(_, [up, down])| if rising { up } else { down })
    }

    #[inline]
    fn read<C: Count>(self, stats: &FieldStats, reference: &ReferenceProfile, salt: Salt) -> Reading<C> {
        let is_exact = matches!(
            self,
            Self::Null | Self::Empty | Self::Type(_) | Self::Repeats | Self::Undecodable | Self::RepeatedKey
        );
        // Copies are what `Repeats` is there to find.
        let copies = if self == Self::Repeats { Copies::default() } else { stats.copies };
        let most = if is_exact { copies.originals(stats.records) } else { stats.evidence() };
        let share = |sides: [C; 2], most: u64| {
            let [hits, others] = sides.map(C::into);
            Some((Figure::share([hits, others], most.min(copies.originals(hits.saturating_add(others))))?, sides))
        };
        let rate = |sides: [C; 2]| share(sides, most);
        let level = |[value, variance, shown]: [f64; 3], values: C| {
            Some((Figure::level(value, variance, shown, copies.originals(values.into()).min(most)), [values; 2]))
        };
        // Judged on logarithms, which a few very long values cannot sway, and shown as the plain mean.
        let typical_length = |lengths: &Lengths| {
            let logarithms = lengths.table.iter().map(|(length, tally)| (f64::from(length).ln(), tally.count));
            let (mean, variance) = moments(logarithms)?;
            let all: C = sum(lengths.table.iter().map(|(_, tally)| tally));
            level([mean, variance, lengths.sum as f64 / all.into() as f64], all)
        };
        let filled = || sum::<C>(stats.types.iter().copied());
        let among = |hits: C, total: u64| rate([hits, filled().with_count(total.saturating_sub(hits.into()))]);
        let of_all = |[hits, others]: [C; 2]| among(hits, hits.into().saturating_add(others.into()));
        let (texts, numbers, values) = (&stats.text, &stats.amounts().histogram, &stats.values);
        let marked =
            |marks: [Mark; 2]| rate(stats.meanings.as_ref().map(|it| marks.map(|mark| it.marked(mark).into()))?);
        match self {
            Self::Missing => {
                let sides = [stats.missing.into(), sum(stats.types.iter().chain([&stats.nulls]).copied())];
                share(sides, copies.originals(stats.parent_records))
            }
            Self::Null => rate([stats.nulls.into(), filled()]),
            Self::Empty => among(
                stats.empty.into(),
                stats.of_type(ValueType::String).count + stats.of_type(ValueType::Array).count,
            ),
            Self::Type(kind) => among(stats.of_type(kind).into(), filled().into()),
            Self::Garbled => of_all(split(texts.traits.iter(), |traits| Some(traits & text::GARBLED != 0))),
            Self::Format(format) => rate(split(texts.traits.iter(), |traits| format.test(traits))),
            Self::NewPattern => of_all(split(texts.shapes.iter(), |shape| Some(!reference.shapes.contains(&shape)))),
            Self::Value(fingerprint) => {
                let value = values.common.iter().find(|value| salt.fingerprint(value.hash) == fingerprint);
                // A profile file lists only a few of many values, and so cannot show that one is absent.
                let is_telling = values.is_complete() || values.estimate.is_some();
                among(value.map(|value| value.tally.into()).or(is_telling.then(C::default))?, values.total)
            }
            Self::UnusualValue => {
                let top = top_unusual(stats, reference, salt).map_or_else(C::default, |value| value.tally.into());
                // Some value or other repeats once or twice by chance.
                among(top.with_count(top.into().saturating_sub((2.0 * copies.get()) as u64)), values.total)
            }
            Self::Respelled => {
                let known = &reference.respellings;
                let is_respelled =
                    |value: &&Counted| !known.is_empty() && known.contains(&salt.fingerprint(value.hash));
                among(sum(values.common.iter().filter(is_respelled).map(|value| value.tally)), values.total)
            }
            Self::Repeats => {
                let repeated: C = sum(values.common.iter().map(|value| value.tally).take_while(|it| it.count > 1));
                among(repeated.with_count(values.repeats.0), values.repeats.1)
            }
            Self::Variety => level(variety(stats)?, filled()),
            Self::Magnitude => {
                let sizes = || numbers.iter().filter(|(value, _)| *value != 0.0);
                let (mean, variance) = moments(sizes().map(|(value, tally)| (value.abs().ln(), tally.count)))?;
                let median = numbers.quantile(0.5).filter(|_| !stats.sensitive).unwrap_or(0.0);
                level([mean, variance, median], sum(sizes().map(|(_, tally)| tally)))
            }
            Self::Negative => rate(split(numbers.iter(), |value| (value != 0.0).then_some(value < 0.0))),
            Self::Zero => rate(split(numbers.iter(), |value| Some(value == 0.0))),
            Self::FarAbove => {
                let (_, high) = reference.fences?;
                of_all(split(numbers.iter(), |value| Some(value.abs() > high)))
            }
            Self::FarBelow => {
                let (low, _) = reference.fences?;
                of_all(split(numbers.iter(), |value| Some(value != 0.0 && value.abs() < low)))
            }
            Self::Decimals(places) => rate(split(stats.amounts().decimals.iter(), |had| Some(had > places))),
            Self::TextLength => typical_length(&texts.lengths),
            Self::ArrayLength => typical_length(&stats.arrays),
            Self::AtLongest => {
                // One long value that repeats is no sign of truncation, unless the usual long values have gone.
                let (longest, pile) = texts.lengths.table.iter().next_back()?;
                let commonest =
                    values.common.first().filter(|_| reference.long_length.is_none_or(|long| longest >= long));
                let repeated = commonest.map_or(1, |value| value.tally.count);
                among(C::from(pile).with_count(pile.count.saturating_sub(repeated)), texts.traits.total())
            }
            Self::Longer(cap) => {
                let [longer, _] = split(texts.lengths.table.iter(), |length| Some(length > cap));
                among(longer, texts.traits.total())
            }
            Self::Lag => {
                let hours = |share: f64| stats.lags.quantile(share).map(|seconds| seconds / 3600.0);
                let (median, spread) = (hours(0.5)?, hours(0.75)? - hours(0.25)?);
                level([median, spread * spread, median], sum(stats.lags.iter().map(|(_, tally)| tally)))
            }
            Self::Undecodable => rate([stats.non_documents().into(), stats.documents.into()]),
            Self::RepeatedKey => {
                let present = stats.present().count;
                among(C::from(stats.repeated).with_count(stats.repeated.count.min(present)), present)
            }
            Self::Remote => {
                let (low, high) = reference.remote_fences()?;
                of_all(split(numbers.iter(), |value| Some(value != 0.0 && !(low..=high).contains(&value.abs()))))
            }
            Self::Rounded => marked([Mark::Rounded, Mark::Wide]),
            Self::PlaceholderTime => marked([Mark::PlaceholderTime, Mark::Time]),
            Self::Untimely => {
                let (low, high) = reference.usual_lags?;
                let [outside, inside] = split::<_, C>(stats.lags.iter(), |lag| Some(!(low..=high).contains(&lag)));
                // A number has a lag only while it is near its record's time.
                let all = stats.of_type(ValueType::Number).count.max(outside.into() + inside.into());
                rate([if outside.into() > 0 { outside } else { filled() }.with_count(all - inside.into()), inside])
            }
            Self::Volume | Self::Frozen | Self::Breach(_) => None,
        }
    }
}

/// The most frequent value that is not among the reference's common values.
pub fn top_unusual<'a>(stats: &'a FieldStats, reference: &ReferenceProfile, salt: Salt) -> Option<&'a Counted> {
    stats.values.common.iter().find(|value| !reference.common_values.contains(&salt.fingerprint(value.hash)))
}

fn sum<C: Count>(tallies: impl Iterator<Item = Tally>) -> C {
    let mut sum = C::default();
    tallies.for_each(|tally| sum.add(tally));
    sum
}

/// Adds up the tallies whose key passes `test`, and those whose key fails it. `None` leaves one out.
fn split<K, C: Count>(tallies: impl Iterator<Item = (K, Tally)>, test: impl Fn(K) -> Option<bool>) -> [C; 2] {
    let [mut passed, mut failed] = [C::default(); 2];
    tallies.for_each(|(key, tally)| match test(key) {
        Some(true) => passed.add(tally),
        Some(false) => failed.add(tally),
        None => {}
    });
    [passed, failed]
}

/// Unlike a distinct count, the chance that two values collide does not grow with the window.
fn variety(stats: &FieldStats) -> Option<[f64; 3]> {
    const LEAST_VALUES: u64 = 30;
    const MOST: f64 = 1000.0;
    let (values, copies) = (&stats.values, stats.copies.get());
    let total = Some(stats.copies.originals(values.total)).filter(|total| *total >= LEAST_VALUES)?;
    let pairs = |count: u64| count as f64 * (count as f64 - 1.0);
    let repeated = values.common.iter().map(|value| value.tally.count).take_while(|count| *count > 1);
    let of_copies = values.total as f64 * (copies - 1.0);
    let collisions = (repeated.map(pairs).sum::<f64>() - of_copies).max(0.0) / (copies * copies);
    let effective = (pairs(total) / collisions.max(1.0)).clamp(1.0, MOST);
    let variance = total as f64 * 2.0 / (collisions + 2.0);
    Some([effective.ln(), variance.clamp(1.0, 30.0), values.distinct as f64])
}
