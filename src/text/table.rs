//! Aligned tables that fit the terminal without cutting anything off.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::{printable, wrap};

const GAP: usize = 2;
/// Any less, and the last column moves to lines of its own.
const LEAST_LAST_WIDTH: usize = 24;
const INDENT: usize = 4;
/// Cells are padded to this at most. A wider one pushes its own row along, and does not widen every other.
const MAX_PADDED_WIDTH: usize = 256;

/// Text from anywhere: its control characters are spelled out.
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(text: impl AsRef<str>, style: Style) -> Self {
        Self { text: printable(text.as_ref()), style }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(text, Style::new())
    }
}

struct Column {
    heading: Cell,
    is_right_aligned: bool,
}

pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A heading that starts with `>` aligns its column to the right. Put prose last, where it can wrap.
    pub fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let column = |heading: &str| Column {
            heading: Cell::styled(heading.strip_prefix('>').unwrap_or(heading), Style::new().bold()),
            is_right_aligned: heading.starts_with('>'),
        };
        Self { columns: headings.into_iter().map(|heading| column(heading.as_ref())).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        let padded = cells.into_iter().map(Into::into).chain(std::iter::repeat_with(|| Cell::from("")));
        self.rows.push(padded.take(self.columns.len()).collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn without_empty_columns(mut self) -> Self {
        for index in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[index].text.is_empty()) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        self
    }

    /// For `output::print`.
    pub fn render(&self) -> String {
        self.fit(super::width())
    }

    /// As room runs out the last column wraps, then moves below its row, and at last each row becomes a list.
    fn fit(&self, width: usize) -> String {
        let headings: Vec<&Cell> = self.columns.iter().map(|column| &column.heading).collect();
        let rows = || self.rows.iter().map(|row| row.iter().collect::<Vec<&Cell>>());
        let widest = |index: usize| self.rows.iter().map(|row| row[index].text.width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..headings.len()).map(|at| widest(at).max(headings[at].text.width())).collect();
        let Some((&last, leading)) = widths.split_last() else { return String::new() };
        let start: usize = leading.iter().map(|width| width + GAP).sum();
        let is_stacked = start + last.min(LEAST_LAST_WIDTH) > width;
        if is_stacked && (start > width + GAP || last <= LEAST_LAST_WIDTH) {
            return rows().map(|row| listed(&headings, &row, width)).collect::<Vec<_>>().join("\n");
        }
        let indent = if is_stacked { INDENT } else { start };
        let mut out = String::new();
        for (number, row) in std::iter::once(headings.clone()).chain(rows()).enumerate() {
            let aligned = |index: usize, text: &str, room: usize| {
                let (padding, style) =
                    (" ".repeat(room.min(MAX_PADDED_WIDTH).saturating_sub(text.width())), row[index].style);
                match self.columns[index].is_right_aligned {
                    true => format!("{padding}{style}{text}{style:#}{:GAP$}", ""),
                    false => format!("{style}{text}{style:#}{padding}{:GAP$}", ""),
                }
            };
            let mut lines = vec![(0..leading.len()).map(|at| aligned(at, &row[at].text, widths[at])).collect()];
            let text = &row[leading.len()].text;
            let is_shown = !(text.is_empty() || is_stacked && number == 0);
            for (index, piece) in wrap(text, width - indent).iter().enumerate().filter(|_| is_shown) {
                let lead = if index == 0 && !is_stacked { lines.remove(0) } else { " ".repeat(indent) };
                lines.push(lead + &aligned(leading.len(), piece, last.min(width - indent)));
            }
            out.extend(lines.iter().map(|line: &String| format!("{}\n", line.trim_end())));
        }
        out
    }
}

fn listed(headings: &[&Cell], row: &[&Cell], width: usize) -> String {
    let room = headings.iter().map(|heading| heading.text.width()).max().unwrap_or(0) + GAP;
    let mut out = String::new();
    for (heading, Cell { text, style }) in headings.iter().zip(row).filter(|(_, cell)| !cell.text.is_empty()) {
        let (mut label, bold) = (heading.text.as_str(), heading.style);
        for piece in wrap(text, width.saturating_sub(room).max(room / 2)) {
            let padding = " ".repeat(room - label.width());
            out += &format!("{bold}{}{bold:#}{padding}{style}{piece}{style:#}\n", std::mem::take(&mut label));
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_gives_way_in_steps_and_loses_nothing() {
        let mut table = Table::new(["TOPIC", ">OPEN", "UNUSED", "SUMMARY"]);
        table.row(["東京.orders", "12", "", "a tenth of the prices are now text\x07"]);
        let table = table.without_empty_columns();
        let cases = [
            (80, "TOPIC        OPEN  SUMMARY\n東京.orders    12  a tenth of the prices are now text\\u0007\n"),
            (
                45,
                "TOPIC        OPEN  SUMMARY\n東京.orders    12  a tenth of the prices are\n                   now text\\u0007\n",
            ),
            (30, "TOPIC        OPEN\n東京.orders    12\n    a tenth of the prices are\n    now text\\u0007\n"),
        ];
        for (width, expected) in cases {
            assert_eq!(anstream::adapter::strip_str(&table.fit(width)).to_string(), expected);
        }
        let listed = anstream::adapter::strip_str(&table.fit(16)).to_string();
        assert!(listed.starts_with("TOPIC    東京.orders\nOPEN     12\nSUMMARY  a tenth\n"), "{listed}");
    }
}
