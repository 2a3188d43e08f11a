//! A decoded number, the same whichever format carried it.

use std::{cmp::Ordering, fmt};

/// Whole numbers stay exact past 2^53. `5.0` is the whole number 5.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    #[inline]
    pub fn from_float(value: f64) -> Self {
        if value as i64 as f64 == value && value.abs() < 9e18 {
            Self::Whole(i128::from(value as i64))
        } else {
            Self::Real(value.clamp(f64::MIN, f64::MAX))
        }
    }

    #[inline]
    pub fn as_float(self) -> f64 {
        match self {
            Self::Whole(whole) => i64::try_from(whole).map_or_else(|_| huge_as_float(whole), |small| small as f64),
            Self::Real(real) => real,
        }
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => left.cmp(&right),
            _ => self.as_float().total_cmp(&other.as_float()),
        }
    }
}

/// Out of line, or the optimiser would make this library call for small numbers too.
#[cold]
#[inline(never)]
fn huge_as_float(whole: i128) -> f64 {
    whole as f64
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(whole) => whole.fmt(out),
            Self::Real(real) => write!(out, "{real:?}"),
        }
    }
}
