//! Turns a column into a field's statistics, taking from the sample what was not counted exactly.

use topicdrift_model::Position;

use super::{
    Column, Scalar,
    overflow::EXAMPLES,
    table::{Features, Row},
};
use crate::{
    FieldStats, Mark, Meanings, NumberStats, ValueType,
    meaning::{self, Meaning},
    sketch::{Counted, Histogram, Lengths, SMALL_SET, Tally, ValueSummary, scale_up},
    text,
};

/// Long arrays can put any number of values in the sampled records. A column that has overflowed reads this many.
const MAX_SAMPLED_VALUES: u64 = 1 << 15;

const FEW_VALUES: usize = 16;

/// What the sampled records add to a column.
#[derive(Debug, Clone, Default)]
pub struct Sampled {
    values: u64,
    lags: Histogram,
    meanings: Meanings,
    /// The sum over all values of their squared weights, less one each. Zero if nothing is estimated.
    excess_weight: f64,
}

impl Sampled {
    pub fn merge(&mut self, other: &Self) {
        self.lags.merge(&other.lags);
        self.meanings.merge(&other.meanings);
        self.excess_weight += other.excess_weight;
    }

    fn describe_meanings(&self, stats: &mut FieldStats) {
        if self.meanings == Meanings::default() {
            return;
        }
        let meanings = stats.meanings.get_or_insert_default();
        meanings.merge(&self.meanings);
        let numeric = stats.text.traits.select(|traits| traits & text::NUMERIC != 0).count;
        let are_codes = meanings.marked(Mark::Code).count * 50 > meanings.numerals.decimals.total();
        if are_codes || numeric * 10 < stats.text.traits.total() * 9 {
            meanings.numerals = NumberStats::default();
        }
    }
}

impl Column {
    /// Values that are not empty.
    fn total(&self) -> u64 {
        self.tally.count - self.empty.count
    }

    /// Takes a value of a sampled record, which has been counted already. `expected` is about how many will come.
    #[inline]
    pub(crate) fn add_sampled(&mut self, scalar: Scalar<'_>, at: Position, expected: usize) {
        let meaning = Meaning::of(scalar, at);
        meaning.into_iter().for_each(|meaning| self.sampled.get_or_insert_default().meanings.add(meaning, at));
        // A plain file's records have no time of their own.
        let lag = meaning.and_then(|it| it.time).filter(|_| at.timestamp.0 != 0).map(|time| meaning::lag(time, at));
        if self.overflow.is_some() || lag.is_some() || self.sampled.as_ref().is_some_and(|it| it.values > 0) {
            let sampled = self.sampled.get_or_insert_default();
            if sampled.values >= MAX_SAMPLED_VALUES && !self.is_unlisted {
                return;
            }
            sampled.values += 1;
            lag.into_iter().for_each(|lag| sampled.lags.add(lag, Tally::one(at)));
        }
        if self.overflow.is_some() || self.is_unlisted {
            let hash = scalar.hash();
            if let Some(row) = self.table.find(hash) {
                return row.tally.add(at);
            }
            // Most fields have a few values, or else nearly as many as records.
            if let rows @ (0 | FEW_VALUES) = self.table.rows.len() {
                let most = expected.min(self.tally.count as usize);
                self.table.reserve(if rows == 0 { most.min(FEW_VALUES) } else { most.saturating_sub(rows) });
            }
            self.table.insert_scalar(hash, at, scalar);
        }
    }

    /// To be called after the last sampled value. `is_whole` says that every record was sampled.
    pub(crate) fn scale_up(&mut self, is_whole: bool, hash_slots: usize) {
        let (total, mut sampled) = (self.total(), self.sampled.as_ref().map_or(0, |sampled| sampled.values));
        if sampled == total || (self.overflow.is_none() && (is_whole || sampled == 0)) {
            // Every value is listed now, so nothing needs estimating.
            self.overflow = None;
            return;
        }
        let Sampled { lags, excess_weight, .. } = &mut **self.sampled.get_or_insert_default();
        *excess_weight = total as f64 * (total as f64 / sampled.max(1) as f64 - 1.0);
        if let times @ 1.. = lags.total() {
            let all = (u128::from(times) * u128::from(total) / u128::from(sampled)) as u64;
            scale_up(lags.0.iter_mut().map(|bin| &mut bin.1), times, all);
        }
        let Some(overflow) = &mut self.overflow else { return };
        overflow.distinct.shrink_to(hash_slots);
        if sampled < EXAMPLES as u64 {
            for (hash, features) in &overflow.examples {
                if self.table.find(*hash).is_none() {
                    self.table.insert(*hash, 1.into(), *features, |_| ());
                    sampled += 1;
                }
            }
        }
        let rows = &mut self.table.rows;
        let weight = total as f64 / sampled as f64;
        for Row { tally, doubt, .. } in rows.iter_mut() {
            // What is left gives an unbiased estimate of how often two values are the same.
            let count = tally.count as f64;
            *doubt = ((count - (count * (count - 1.0)).sqrt()) * weight) as f32;
        }
        scale_up(rows.iter_mut().map(|row| &mut row.tally), sampled, total);
    }

    /// Adds its figures to those of the field's other types.
    pub(crate) fn describe(&self, stats: &mut FieldStats) {
        stats.types[self.kind as usize] = self.tally;
        stats.empty.merge(self.empty);
        if self.kind == ValueType::Number {
            stats.numbers.histogram.0.reserve(self.table.rows.len().min(SMALL_SET));
        }
        for Row { features, tally, .. } in &self.table.rows {
            match *features {
                Features::Number(number) => stats.numbers.add(number, *tally),
                Features::Text(look, length) => stats.text.add(look, length, *tally),
                Features::Array(length) => stats.arrays.add(length, *tally),
                Features::None => {}
            }
        }
        match self.kind {
            ValueType::Number => stats.numbers.range = self.range.as_deref().copied(),
            ValueType::String => match self.overflow.as_ref().and_then(|overflow| overflow.texts.as_deref()) {
                Some(exact) => stats.text.clone_from(exact),
                None => self.correct(&mut stats.text.lengths),
            },
            ValueType::Array => self.correct(&mut stats.arrays),
            _ => {}
        }
        if let Some(overflow) = &self.overflow
            && let (repeats, sampled) = overflow.distinct.repeats()
            && repeats * 2 <= sampled
        {
            stats.least_hashes.extend(overflow.distinct.iter().map(|(hash, _)| hash));
        }
        if let Some(sampled) = &self.sampled {
            sampled.describe_meanings(stats);
            stats.lags.merge(&sampled.lags);
            let total = self.total() as f64;
            // Kish's effective sample size.
            let size = (total * total / (total + sampled.excess_weight)).round().max(1.0) as u64;
            stats.sample_size =
                stats.sample_size.into_iter().chain((sampled.excess_weight > 0.0).then_some(size)).min();
        }
    }

    /// Puts what is known exactly into an estimate of the lengths.
    fn correct(&self, lengths: &mut Lengths) {
        let Some(overflow) = &self.overflow else { return };
        let (longest, at_longest) = overflow.longest;
        let mut shorter = std::mem::take(lengths).table.0;
        shorter.retain(|(length, _)| *length < longest);
        if self.shortest < longest {
            if shorter.first().is_none_or(|(length, _)| *length > self.shortest) {
                shorter.insert(0, (self.shortest, 1.into()));
            }
            // The shortest keeps one value, whatever the rounding.
            let sampled = shorter.iter().map(|(_, tally)| tally.count).sum();
            scale_up(shorter.iter_mut().map(|(_, tally)| tally), sampled, self.total() - at_longest.count - 1);
            shorter[0].1.count += 1;
            shorter
                .into_iter()
                .filter(|(_, tally)| tally.count > 0)
                .for_each(|(length, tally)| lengths.add(length, tally));
        }
        lengths.add(longest, at_longest);
        lengths.sum = overflow.total_length;
    }

    /// The values of all the `columns` of one field.
    pub(crate) fn summarise(columns: &[Self]) -> ValueSummary {
        let scalars = || columns.iter().filter(|column| !matches!(column.kind, ValueType::Array | ValueType::Object));
        let mut summary = ValueSummary::default();
        for column in scalars() {
            let (total, rows) = (column.total(), &column.table.rows);
            let (mut distinct, mut repeats) = (rows.len() as u64, (total.saturating_sub(rows.len() as u64), total));
            if let Some(overflow) = &column.overflow {
                let estimate = overflow.distinct.distinct(overflow.registers.0.len());
                distinct = estimate.unwrap_or_else(|| overflow.registers.distinct()).max(distinct).min(total);
                repeats = overflow.distinct.repeats();
                summary.estimate.get_or_insert_default().merge(&overflow.registers);
            }
            summary.total += total;
            summary.distinct += distinct;
            summary.repeats = (summary.repeats.0 + repeats.0, summary.repeats.1 + repeats.1);
        }
        let is_spelled = summary.are_few_and_repeat();
        for Self { table, overflow, .. } in scalars() {
            if let Some(estimate) = summary.estimate.as_mut().filter(|_| overflow.is_none()) {
                table.rows.iter().for_each(|row| estimate.note(row.hash));
            }
            let listed = table.rows.iter().filter_map(|row| {
                let count = row.tally.count.saturating_sub(row.doubt as u64);
                let label = if is_spelled { table.label(row) } else { None };
                let is_listed = overflow.is_none() || count > 2;
                is_listed.then(|| Counted { hash: row.hash, tally: row.tally.with_count(count), label })
            });
            summary.common.reserve(if overflow.is_none() { table.rows.len() } else { 0 });
            summary.common.extend(listed);
        }
        summary.common.sort_unstable_by_key(|value| (std::cmp::Reverse(value.tally.count), value.hash));
        summary
    }
}
