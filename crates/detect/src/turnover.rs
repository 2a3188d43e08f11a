//! Recognises a field whose values succeed one another, such as a date, an hour or a batch's name.
//!
//! There a new value and the end of an old one are routine, and the mix of values means nothing.

use topicdrift_profile::sketch::ValueSummary;

/// One turnover may be a release, and this many are routine. One seen while learning is enough.
const ROUTINE_TURNOVERS: u32 = 2;

#[derive(Debug, Clone, Copy, Default)]
pub struct Turnover {
    /// The block in which the oldest value still in use first came.
    pub generation: Option<u64>,
    pub turnovers: u32,
}

impl Turnover {
    pub fn is_routine(self) -> bool {
        self.turnovers >= ROUTINE_TURNOVERS
    }

    pub fn set_routine(&mut self, is_routine: bool) {
        self.turnovers = if is_routine { ROUTINE_TURNOVERS } else { 0 };
    }

    /// A turnover that a person has accepted was a release, so the next one is reported again.
    pub fn accept(&mut self) {
        self.set_routine(self.is_routine());
        self.generation = None;
    }

    /// `oldest` is the block in which the oldest of this block's values first came.
    pub fn follow(&mut self, oldest: u64, is_learning: bool) {
        match self.generation.replace(oldest) {
            _ if self.is_routine() => {}
            Some(before) if oldest > before => self.turnovers += if is_learning { ROUTINE_TURNOVERS } else { 1 },
            Some(before) if oldest < before => self.turnovers = 0,
            _ => {}
        }
    }

    /// Dates turn over routinely, which can be known before the first midnight shows it.
    pub fn recognise_dates(&mut self, summary: &ValueSummary) {
        let is_dated = |value: &topicdrift_profile::sketch::Counted| value.label.as_deref().is_some_and(holds_date);
        if !summary.common.is_empty() && summary.common.iter().all(is_dated) {
            self.turnovers = ROUTINE_TURNOVERS;
        }
    }
}

/// Whether text holds a year of this century and a month, as in `2026-03`, `dt=2026/03/04` or `20260304`.
fn holds_date(text: &str) -> bool {
    let numbers: Vec<&str> =
        text.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
    let is_year = |run: &str| run.len() == 4 && run.starts_with("20");
    let is_month = |run: &str| run.len() == 2 && ("01"..="12").contains(&run);
    numbers.iter().any(|run| matches!(run.len(), 6 | 8 | 10) && is_year(&run[..4]) && is_month(&run[4..6]))
        || numbers.windows(2).any(|pair| is_year(pair[0]) && is_month(pair[1]))
        || numbers.windows(3).any(|three| is_year(three[2]) && (is_month(three[0]) || is_month(three[1])))
}
