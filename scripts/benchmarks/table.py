"""Markdown tables, with the geometric mean of each ratio against its goal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean


@dataclass(frozen=True)
class Ratio:
    """A column whose mean is taken."""

    heading: str
    at_least: float | None = None
    at_most: float | None = None

    def goal(self) -> str:
        return f"≥ {self.at_least:g}×" if self.at_least else f"≤ {self.at_most:g}×" if self.at_most else ""

    def verdict(self, mean: float) -> str:
        return "met" if (self.at_least or mean) <= mean <= (self.at_most or mean) else "missed"


@dataclass
class Table:
    title: str
    columns: Sequence[str | Ratio]
    rows: list[Sequence[str | float]] = field(default_factory=list)
    note: str = ""

    def add(self, *cells: str | float) -> None:
        self.rows.append(cells)

    def means(self) -> Iterator[tuple[Ratio, float]]:
        for index, column in enumerate(self.columns):
            if isinstance(column, Ratio) and self.rows:
                yield column, geometric_mean(float(row[index]) for row in self.rows)

    def render(self) -> str:
        if not self.rows:
            return f"### {self.title}\n\nLeft out: {self.note}\n"
        rows = [[spell(cell, column) for cell, column in zip(row, self.columns, strict=True)] for row in self.rows]
        means = {ratio: spell(mean, ratio) for ratio, mean in self.means()}
        goals = {ratio: f"{ratio.goal()}, {ratio.verdict(mean)}" for ratio, mean in self.means() if ratio.goal()}
        for label, cells in (("**Geometric mean**", means), ("Goal", goals)):
            rows.append([label, *(cells.get(each, "") if isinstance(each, Ratio) else "" for each in self.columns[1:])])
        headings = [column.heading if isinstance(column, Ratio) else column for column in self.columns]
        return markdown(self.title, headings, rows) + (f"\n{self.note}\n" if self.note else "")


def spell(cell: str | float, column: str | Ratio) -> str:
    if isinstance(cell, str):
        return cell
    decimals = 0 if isinstance(cell, int) or cell >= 100 else 1 if cell >= 10 else 2 if cell >= 0.1 else 3
    return f"{cell:,.{decimals}f}{'×' if isinstance(column, Ratio) else ''}"


def markdown(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))
    return f"### {title}\n\n{''.join(lines)}"


def summary(tables: Sequence[Table]) -> str:
    rows = [
        [table.title, ratio.heading, spell(mean, ratio), f"{ratio.goal()}, {ratio.verdict(mean)}"]
        for table in tables
        for ratio, mean in table.means()
        if ratio.goal()
    ]
    return markdown("Summary", ["Work", "Ratio", "Geometric mean", "Goal"], rows) if rows else ""
