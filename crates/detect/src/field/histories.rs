//! The history of each statistic of one field.
//!
//! A field has about twenty statistics, and most are rates that never leave 0 or 1. Such a rate takes eight bytes, and
//! gets a [`Series`] only when it first moves.

use crate::{
    clock::Tick,
    criteria::Criteria,
    series::{Figure, FirstRecord, Series, Shift},
    statistic::Statistic,
};

/// A rate that has only ever been 0, or only 1.
#[derive(Debug, Clone, Copy)]
pub struct ConstantRate {
    pub is_one: bool,
    /// The observations so far.
    pub weight: f32,
    /// As many points as a series would have made of them.
    pub points: u16,
}

#[derive(Debug, Clone)]
pub enum History {
    Constant(ConstantRate),
    Series(Series),
}

/// A map from [`Statistic`] to [`History`], with no spare capacity.
#[derive(Debug, Clone, Default)]
pub struct Histories {
    /// One bit for each of [`Statistic::INDEXED_RATES`], set if it is in `constants`.
    is_constant: u64,
    /// In the order of their bits.
    constants: Vec<ConstantRate>,
    others: Vec<(Statistic, History)>,
}

impl ConstantRate {
    pub fn new(is_one: bool, weight: f32, points: u32) -> Self {
        Self { is_one, weight, points: points.try_into().unwrap_or(u16::MAX) }
    }

    pub fn figure(self) -> Figure {
        Figure::rate(self.is_one.into(), self.weight)
    }

    /// Takes in `figure` if it has the same value, and returns whether it did.
    #[inline]
    fn absorb(&mut self, figure: Figure, tick: &Tick) -> bool {
        if figure.value != f32::from(self.is_one) {
            return false;
        }
        self.weight += figure.weight;
        let most = self.weight / tick.min_point_weight.max(1.0);
        self.points = if f32::from(self.points) < most { self.points.saturating_add(1) } else { most.ceil() as u16 };
        true
    }
}

impl History {
    pub fn constant(is_one: bool, weight: f32, points: u32) -> Self {
        Self::Constant(ConstantRate::new(is_one, weight, points))
    }
}

impl Histories {
    /// Where `statistic` is in `constants`.
    #[inline]
    fn place(&self, statistic: Statistic) -> Option<usize> {
        let bit = 1 << statistic.index()?;
        (self.is_constant & bit != 0).then(|| (self.is_constant & (bit - 1)).count_ones() as usize)
    }

    fn other(&self, statistic: Statistic) -> Option<&History> {
        self.others.iter().find(|(held, _)| *held == statistic).map(|(_, history)| history)
    }

    pub fn constant(&self, statistic: Statistic) -> Option<ConstantRate> {
        match (self.place(statistic), self.other(statistic)) {
            (Some(place), _) => Some(self.constants[place]),
            (None, Some(History::Constant(rate))) => Some(*rate),
            _ => None,
        }
    }

    pub fn series(&self, statistic: Statistic) -> Option<&Series> {
        if let History::Series(series) = self.other(statistic)? { Some(series) } else { None }
    }

    pub fn contains(&self, statistic: Statistic) -> bool {
        self.place(statistic).is_some() || self.other(statistic).is_some()
    }

    pub fn usual(&self, statistic: Statistic) -> Option<Figure> {
        self.constant(statistic).map(ConstantRate::figure).or_else(|| self.series(statistic)?.usual())
    }

    pub fn statistics(&self) -> impl Iterator<Item = Statistic> {
        let constant = Statistic::INDEXED_RATES.into_iter().filter(|statistic| self.place(*statistic).is_some());
        constant.chain(self.others.iter().map(|(statistic, _)| *statistic))
    }

    pub fn all_series(&self) -> impl Iterator<Item = (Statistic, &Series)> {
        self.others.iter().filter_map(|(statistic, history)| match history {
            History::Series(series) => Some((*statistic, series)),
            History::Constant(_) => None,
        })
    }

    pub fn all_series_mut(&mut self) -> impl Iterator<Item = (Statistic, &mut Series)> {
        self.others.iter_mut().filter_map(|(statistic, history)| match history {
            History::Series(series) => Some((*statistic, series)),
            History::Constant(_) => None,
        })
    }

    pub fn remove(&mut self, statistic: Statistic) -> Option<History> {
        if let Some((place, index)) = self.place(statistic).zip(statistic.index()) {
            self.is_constant &= !(1 << index);
            return Some(History::Constant(self.constants.remove(place)));
        }
        self.others.extract_if(.., |(held, _)| *held == statistic).next().map(|(_, history)| history)
    }

    /// Replaces any history that `statistic` had.
    pub fn insert(&mut self, statistic: Statistic, history: History) {
        self.remove(statistic);
        if let (Some(index), History::Constant(rate)) = (statistic.index(), &history) {
            let place = (self.is_constant & ((1 << index) - 1)).count_ones() as usize;
            self.is_constant |= 1 << index;
            self.constants.reserve_exact(1);
            self.constants.insert(place, *rate);
        } else {
            self.others.reserve_exact(1);
            self.others.push((statistic, history));
        }
    }

    /// Removes and returns the histories of the `chosen` statistics.
    pub fn extract(&mut self, chosen: impl Fn(Statistic) -> bool) -> Vec<(Statistic, History)> {
        let statistics = Vec::from_iter(self.statistics().filter(|statistic| chosen(*statistic)));
        statistics.into_iter().filter_map(|statistic| Some((statistic, self.remove(statistic)?))).collect()
    }

    /// Judges and learns one block's `figure`. `criteria` is called only for a statistic that has a series.
    #[inline]
    pub fn observe(
        &mut self,
        (statistic, figure): (Statistic, Figure),
        first: FirstRecord<'_>,
        criteria: impl FnOnce() -> Criteria,
        tick: &Tick,
        evidence: f64,
    ) -> Option<Shift> {
        if self.place(statistic).is_some_and(|place| self.constants[place].absorb(figure, tick)) {
            return None;
        }
        self.series_for(statistic, figure, tick)?.observe(figure, first, &criteria(), tick, evidence)
    }

    /// The series that is to judge `figure`, which is made if need be. `None` if the figure belongs to a constant rate.
    fn series_for(&mut self, statistic: Statistic, figure: Figure, tick: &Tick) -> Option<&mut Series> {
        let held = self.others.iter().position(|(held, _)| *held == statistic);
        let constant = match held.map(|index| &mut self.others[index].1) {
            Some(History::Series(_)) => None,
            Some(History::Constant(rate)) => Some((!rate.absorb(figure, tick)).then_some(*rate)?),
            None => self.constant(statistic),
        };
        let index = match (held, constant) {
            (Some(index), None) => index,
            (None, None) if statistic.is_rate() && matches!(figure.value, 0.0 | 1.0) => {
                let mut rate = ConstantRate::new(figure.value == 1.0, 0.0, 0);
                rate.absorb(figure, tick);
                self.insert(statistic, History::Constant(rate));
                return None;
            }
            _ => {
                let ended =
                    |rate: ConstantRate| Series::after(rate.figure(), rate.points.into()).with_steady_past(tick);
                self.insert(statistic, History::Series(constant.map(ended).unwrap_or_default()));
                self.others.len() - 1
            }
        };
        if let History::Series(series) = &mut self.others[index].1 { Some(series) } else { None }
    }
}

impl Extend<(Statistic, History)> for Histories {
    fn extend<All: IntoIterator<Item = (Statistic, History)>>(&mut self, all: All) {
        all.into_iter().for_each(|(statistic, history)| self.insert(statistic, history));
    }
}

/// No statistic may come twice.
impl FromIterator<(Statistic, History)> for Histories {
    fn from_iter<All: IntoIterator<Item = (Statistic, History)>>(all: All) -> Self {
        let (mut indexed, mut is_constant) = ([None; u64::BITS as usize], 0);
        let others = all.into_iter().filter(|(statistic, history)| {
            let (Some(index), History::Constant(rate)) = (statistic.index(), history) else { return true };
            (indexed[index as usize], is_constant) = (Some(*rate), is_constant | 1 << index);
            false
        });
        let others = Box::<[_]>::from_iter(others).into();
        let mut constants = Vec::with_capacity(u64::count_ones(is_constant) as usize);
        constants.extend(indexed.into_iter().flatten());
        Self { is_constant, constants, others }
    }
}
