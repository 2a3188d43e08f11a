//! Makes users' text and our figures fit for a terminal.

mod table;

pub use table::{Cell, Table};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const NARROWEST: usize = 40;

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
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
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

/// Never rounds to 0% or 100%, since the difference from those is what a reader looks for.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        points if points > 0.0 && points < 0.1 => "<0.1%".to_owned(),
        points if points > 99.9 && points < 100.0 => ">99.9%".to_owned(),
        points => format!("{}%", decimal(points)),
    }
}

/// To one decimal place, where that adds anything.
pub fn decimal(number: f64) -> String {
    format!("{}", (number * 10.0).round() / 10.0)
}

pub fn thousands(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        above => format!("{},{:03}", thousands(above), number % 1000),
    }
}

/// `1 page`, `1,200 messages`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// One bar for each figure. The bars span at least `least_range`.
pub fn sparkline(figures: &[f64], least_range: f64) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (low, high) =
        figures.iter().fold((f64::MAX, f64::MIN), |(low, high), figure| (low.min(*figure), high.max(*figure)));
    let range = (high - low).max(least_range).max(f64::MIN_POSITIVE);
    figures.iter().map(|figure| BARS[(((figure - low) / range * 7.0).round() as usize).min(7)]).collect()
}

/// A command line in which a POSIX shell finds exactly these words.
pub fn shell_words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = |word: &str| {
        let is_safe = !word.is_empty()
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.,:/@+".contains(letter));
        if is_safe { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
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
    fn figures_stay_honest_when_rounded() {
        assert_eq!([0.0, 0.0001, 0.041, 0.9999, 1.0].map(percent), ["0%", "<0.1%", "4.1%", ">99.9%", "100%"]);
        assert_eq!(counted(1_002_030, "message"), "1,002,030 messages");
    }

    #[test]
    fn text_is_measured_in_columns() {
        assert_eq!(shorten("東京都港区", 6), "東京…");
        assert_eq!(wrap("東京 is a.very.long.path", 7), ["東京 is", "a.very.long.path"]);
    }
}
