//! Makes users' text and our figures fit for a terminal.

mod table;

pub use table::{Cell, Table};

pub use topicdrift_query::view::words::{counted, decimal, percent, shell_words, thousands};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const NARROWEST: usize = 40;
const MAX_NAMED: usize = 10;

/// The columns to fill. A pipe has no limit, so that `grep` finds whole sentences.
pub fn width() -> usize {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| usize::from(width.0));
    asked.or_else(measured).unwrap_or(usize::MAX).max(NARROWEST)
}

/// Spells out control characters, and those that reverse the text after them, as JSON would.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe += &format!("\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Breaks at spaces. A longer word, such as a path or a URL, stays whole so that it can be copied.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut used) = (Vec::<String>::new(), 0);
    for word in text.split(' ') {
        used += 1 + word.width();
        match lines.last_mut() {
            Some(line) if used <= width => line.extend([" ", word]),
            _ => {
                used = word.width();
                lines.push(word.to_owned());
            }
        }
    }
    lines
}

pub fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// `orders`, or `a, b and 12 more`.
pub fn first_few(names: &[impl ToString]) -> String {
    let shown = names.iter().take(MAX_NAMED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(MAX_NAMED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// One bar for each figure. The bars span at least `least_range`.
pub fn sparkline(figures: &[f64], least_range: f64) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (low, high) =
        figures.iter().fold((f64::MAX, f64::MIN), |(low, high), figure| (low.min(*figure), high.max(*figure)));
    let range = (high - low).max(least_range).max(f64::MIN_POSITIVE);
    figures.iter().map(|figure| BARS[(((figure - low) / range * 7.0).round() as usize).min(7)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_shows_a_step_and_not_the_noise() {
        assert_eq!(sparkline(&[0.0, 0.01, 0.5, 1.0], 0.1), "▁▁▅█");
        assert_eq!(sparkline(&[0.300, 0.305, 0.301], 0.1), "▁▁▁");
    }

    #[test]
    fn text_is_measured_in_columns() {
        assert_eq!(shorten("東京都港区", 6), "東京…");
        assert_eq!(wrap("東京 is a.very.long.path", 7), ["東京 is", "a.very.long.path"]);
    }
}
