//! Rounds geographic positions to about a kilometre, which shows where the data lies and no one's door.

use super::{FieldStats, naming::has_one_of};
use topicdrift_decode::Number;
use topicdrift_model::Path;

const AXES: &[&str] = &["lat", "latitude", "latlng", "latlon", "lng", "lon", "long", "longitude"];
/// Numbers in or just under one of these are positions if they look like precise degrees.
const PLACES: &[&str] = &[
    "bbox",
    "coord",
    "coordinate",
    "coordinates",
    "coords",
    "geo",
    "gps",
    "loc",
    "location",
    "point",
    "pos",
    "position",
];
const MAX_DEGREES: f64 = 360.0;
const STEPS_PER_DEGREE: f64 = 100.0;
/// Degrees that are sent as whole millionths or ten-millionths.
const SCALED_DEGREES: std::ops::Range<f64> = 1e5..3.6e9;

pub(crate) fn is_named_position(path: &Path) -> bool {
    has_one_of(path, AXES, 1) || has_one_of(path, PLACES, 2)
}

/// Whether a field's numbers are positions that are finer than they may be shown.
pub fn is_exact(path: &Path, stats: &FieldStats) -> bool {
    let is_fine = stats.numbers.decimals.iter().any(|(places, _)| places > 2);
    let Some(size) = stats.numbers.histogram.quantile(0.5).map(f64::abs) else { return false };
    (is_fine && size <= MAX_DEGREES && is_named_position(path))
        || (SCALED_DEGREES.contains(&size) && has_one_of(path, AXES, 1))
}

/// Whether a value spells an exact position: two precise degrees, or one under a name that says so.
pub fn is_spelled_in(path: &Path, text: &str) -> bool {
    let is_degrees = |piece: &&str| {
        piece.split_once('.').is_some_and(|(_, fraction)| fraction.len() >= 4)
            && piece.parse::<f64>().is_ok_and(|degrees| degrees <= MAX_DEGREES)
    };
    if !text.contains('.') {
        return false;
    }
    let degrees = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.').filter(is_degrees).count();
    degrees >= 2 || (degrees == 1 && is_named_position(path))
}

/// Puts a position on the grid, with `round` choosing the direction.
pub fn snapped(position: f64, round: fn(f64) -> f64) -> f64 {
    if position.abs() <= MAX_DEGREES {
        return round(position * STEPS_PER_DEGREE) / STEPS_PER_DEGREE;
    }
    let step = 10f64.powf((position.abs().log10().floor() - 3.0).max(0.0));
    round(position / step) * step
}

/// Erases the exact values. The extremes are rounded outwards, so that they still bound the data.
pub fn blur(stats: &mut FieldStats) {
    stats.values.withhold_labels();
    // The middle of a cell keeps its sign and is never zero, and both of those are judged.
    let middle = |position: f64| if position == 0.0 { 0.0 } else { snapped(position, |steps| steps.floor() + 0.5) };
    stats.numbers.histogram.round_extremes(middle);
    let bound = |number: Number, round| Number::from_float(snapped(number.as_float(), round));
    stats.numbers.range = stats.numbers.range.map(|(low, high)| (bound(low, f64::floor), bound(high, f64::ceil)));
}
