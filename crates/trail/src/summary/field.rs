//! One field over a day or a week. It is small, since every field of every topic has two or three in memory.

use topicdrift_decode::Number;
use topicdrift_model::{FieldId, Step};
use topicdrift_profile::{
    FieldStats, ValueType,
    sketch::{Bin, Counted, HyperLogLog, Lengths, SMALL_SET, Table, Tally, ValueSummary, bin_of},
    text, widened,
};

use crate::disguise::Disguise;

/// Past this many, neighbouring bins of the histogram are joined. It serves only for the median.
const MAX_BINS: usize = 32;
/// The traits of text that a report shows.
const TRAITS: [u16; 5] = [text::NUMERIC, text::DOCUMENT, text::BRACED, text::MARKUP, text::BASE64];

#[derive(Debug, Clone, Default)]
pub struct Field {
    pub missing: u64,
    pub nulls: u64,
    pub types: [u64; 6],
    pub texts: Option<Box<LengthSummary>>,
    pub arrays: Option<Box<LengthSummary>>,
    /// The count, the least and the greatest of each bin of numbers, in order.
    pub bins: Box<[(u64, f64, f64)]>,
    pub most_decimals: u8,
    pub range: Option<Box<(Number, Number)>>,
    pub is_sensitive: bool,
    /// For a key: the objects that could have held it, in the blocks where one did.
    pub parent_objects: u64,
    pub parent: Option<FieldId>,
    pub values: Values,
}

/// Of the texts or arrays that are not empty.
#[derive(Debug, Clone, Copy)]
pub struct LengthSummary {
    pub count: u64,
    /// Texts with each of `TRAITS`. None counts twice.
    pub traits: [u64; TRAITS.len()],
    pub sum: u64,
    pub shortest: u32,
    pub longest: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Values {
    pub total: u64,
    /// Each value's hash, count and spelling, in order of hash, until there are too many or they prove sensitive.
    pub exact: Vec<(u64, u64, Option<Box<str>>)>,
    pub many: Option<HyperLogLog>,
}

impl LengthSummary {
    fn add(summary: &mut Option<Box<Self>>, lengths: &Lengths, traits: [u64; TRAITS.len()]) {
        let Some((shortest, _)) = lengths.table.iter().next() else { return };
        let ours = summary.get_or_insert_with(|| {
            Box::new(Self { count: 0, traits: Default::default(), sum: 0, shortest, longest: 0 })
        });
        ours.count += lengths.table.total();
        ours.traits.iter_mut().zip(traits).for_each(|(ours, theirs)| *ours += theirs);
        ours.sum = ours.sum.saturating_add(lengths.sum);
        (ours.shortest, ours.longest) = (ours.shortest.min(shortest), ours.longest.max(lengths.longest));
    }

    fn lengths(&self) -> Lengths {
        Lengths { table: Table(vec![(self.shortest, self.count.into())]), sum: self.sum, longest: self.longest }
    }
}

impl Field {
    pub fn new(id: &FieldId) -> Self {
        let is_key = matches!(id.path.steps().last(), Some(Step::Key(_)));
        Self { parent: id.parent().filter(|_| is_key), ..Self::default() }
    }

    /// Takes all but the values.
    pub fn add(&mut self, stats: &FieldStats) {
        self.missing += stats.missing.count;
        self.nulls += stats.nulls.count;
        self.types.iter_mut().zip(stats.types).for_each(|(ours, theirs)| *ours += theirs.count);
        let [numeric, stored, braced, markup, base64] =
            TRAITS.map(|flag| stats.text.traits.select(|traits| traits & flag != 0).count);
        // What `stats` gave has its documents among the traits, and as stored it has them only there.
        let (documents, braced) = match stored {
            0 => (stats.documents.count, braced.saturating_sub(stats.documents.count)),
            _ => (stored, braced.saturating_sub(stored)),
        };
        LengthSummary::add(&mut self.texts, &stats.text.lengths, [numeric, documents, braced, markup, base64]);
        LengthSummary::add(&mut self.arrays, &stats.arrays, Default::default());
        if let Some((decimals, _)) = stats.numbers.decimals.iter().next_back() {
            self.most_decimals = self.most_decimals.max(decimals);
            self.add_bins(&stats.numbers.histogram.0);
        }
        if let Some(theirs) = stats.numbers.range {
            let ours = self.range.get_or_insert_with(|| Box::new(theirs));
            **ours = widened(Some(**ours), theirs);
        }
        // What one block found sensitive stays so for the day.
        if self.is_sensitive || stats.sensitive {
            self.withhold();
        }
    }

    /// The values that could have held a key.
    pub fn objects(&self) -> u64 {
        self.types[ValueType::Object as usize] + self.texts.as_ref().map_or(0, |texts| texts.traits[1])
    }

    fn add_bins(&mut self, more: &[Bin]) {
        let more = more.iter().map(|Bin(_, tally, low, high)| (tally.count, *low, *high));
        let mut bins = Vec::from_iter(self.bins.iter().copied().chain(more));
        bins.sort_by(|left, right| left.1.total_cmp(&right.1));
        // Bins that were joined before show by their width how far the numbering has been shortened.
        let joined = |(_, low, high): &(u64, f64, f64)| i32::BITS - (bin_of(*low) ^ bin_of(*high)).leading_zeros();
        for shift in bins.iter().map(joined).max().unwrap_or(0).min(i32::BITS - 1)..i32::BITS {
            bins.dedup_by(|next, bin| {
                let is_same = bin_of(next.1) >> shift == bin_of(bin.1) >> shift;
                *bin = if is_same { (bin.0 + next.0, bin.1, bin.2.max(next.2)) } else { *bin };
                is_same
            });
            if bins.len() <= MAX_BINS {
                break;
            }
        }
        self.bins = bins.as_slice().into();
    }

    pub fn withhold(&mut self) {
        (self.is_sensitive, self.range) = (true, None);
        let numbers = self.bins.iter().map(|(count, ..)| count).sum();
        self.bins = (numbers > 0).then_some((numbers, 0.0, 0.0)).as_slice().into();
        self.values.estimate_from_now_on();
    }

    /// Statistics that give the same report, and that `add` takes back unchanged. They lack the values.
    pub fn stats(&self) -> FieldStats {
        let (missing, nulls, types) = (self.missing.into(), self.nulls.into(), self.types.map(Tally::from));
        let mut stats = FieldStats { missing, nulls, types, sensitive: self.is_sensitive, ..FieldStats::default() };
        if let Some(texts) = &self.texts {
            stats.text.lengths = texts.lengths();
            let others = texts.count.saturating_sub(texts.traits.iter().sum());
            stats.text.traits = Table(vec![(0, others.into())]);
            for (flag, count) in TRAITS.into_iter().zip(texts.traits).filter(|(_, count)| *count > 0) {
                let flags = if flag == text::DOCUMENT { flag | text::BRACED } else { flag };
                stats.text.traits.entry(flags).merge(count.into());
            }
            stats.documents = stats.text.traits.select(|traits| traits & text::DOCUMENT != 0);
        }
        stats.arrays = self.arrays.as_deref().map(LengthSummary::lengths).unwrap_or_default();
        let bin = |(count, low, high): &(u64, f64, f64)| Bin(bin_of(*low), (*count).into(), *low, *high);
        stats.numbers.histogram.0 = self.bins.iter().map(bin).collect();
        if let numbers @ 1.. = stats.numbers.histogram.total() {
            stats.numbers.decimals = Table(vec![(self.most_decimals, numbers.into())]);
        }
        stats.numbers.range = self.range.as_deref().copied();
        stats
    }
}

impl Values {
    pub fn add(&mut self, summary: &ValueSummary, disguise: Option<&Disguise>) {
        self.total += summary.total;
        match (&summary.estimate, disguise) {
            (Some(theirs), None) => self.estimate_from_now_on().merge(theirs),
            (Some(theirs), Some(disguise)) => self.estimate_from_now_on().merge(&disguise.registers(theirs)),
            (None, _) => {
                for Counted { hash, tally, label } in &summary.common {
                    self.count(disguise.map_or(*hash, |disguise| disguise.hash(*hash)), tally.count, label);
                }
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.total += other.total;
        other.many.iter().for_each(|theirs| self.estimate_from_now_on().merge(theirs));
        other.exact.iter().for_each(|(hash, times, label)| self.count(*hash, *times, label));
    }

    pub fn count(&mut self, hash: u64, times: u64, label: &Option<Box<str>>) {
        if let Some(many) = &mut self.many {
            return many.note(hash);
        }
        match self.exact.binary_search_by_key(&hash, |(hash, ..)| *hash) {
            Ok(index) => {
                let (_, count, ours) = &mut self.exact[index];
                *count += times;
                *ours = ours.take().or_else(|| label.clone());
            }
            Err(_) if self.exact.len() >= SMALL_SET => self.estimate_from_now_on().note(hash),
            Err(index) => self.exact.insert(index, (hash, times, label.clone())),
        }
    }

    fn estimate_from_now_on(&mut self) -> &mut HyperLogLog {
        let many = self.many.get_or_insert_default();
        std::mem::take(&mut self.exact).into_iter().for_each(|(hash, ..)| many.note(hash));
        many
    }

    /// Brings values that were counted with no hash key under one.
    pub fn disguise(&mut self, disguise: &Disguise) {
        self.exact.iter_mut().for_each(|(hash, ..)| *hash = disguise.hash(*hash));
        self.exact.sort_unstable();
        self.many = self.many.as_ref().map(|many| disguise.registers(many));
    }

    pub fn summary(&self) -> ValueSummary {
        let counted = |(hash, count, label): (u64, u64, _)| Counted { hash, tally: count.into(), label };
        let distinct = self.many.as_ref().map_or(self.exact.len() as u64, HyperLogLog::distinct).min(self.total);
        let (common, estimate) = (self.exact.iter().cloned().map(counted).collect(), self.many.clone());
        let mut summary = ValueSummary { total: self.total, distinct, common, estimate, ..ValueSummary::default() };
        if !summary.is_repeating_set() {
            summary.withhold_labels();
        }
        summary
    }
}
