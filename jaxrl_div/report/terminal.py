"""Printing results as tables in a terminal or a log."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from jaxrl_div.report import tables
from jaxrl_div.report.claims import JudgedPublication

WIDE = 140  # A terminal of this width fits a value and its interval on one line.
MAX_ROWS = 100


def show(summary: tables.Table, claims: JudgedPublication | None) -> None:
    """Print the summary table, its notes, the claims' verdicts and any missing runs."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 2 * WIDE
    gap, headings = " ", list(summary.headings)
    if console.width < WIDE:
        gap = "\n"
        headings = [h.replace(" ", "\n", 1).replace("-", "-\n") for h in headings]
    table = _table(*summary.axes, *headings)
    for labels, entries in summary.rows[:MAX_ROWS]:
        cells = [Text.assemble(e.value, (gap + e.detail, "dim")) for e in entries]
        table.add_row(*map(Text, labels), *cells)
    console.print(table)

    console.width = min(console.width, 100)
    if len(summary.rows) > MAX_ROWS:
        console.print(f"The report has all {len(summary.rows):,} rows.")
    for note in summary.notes:
        console.print(note)
    if claims is not None:
        table = _table("", "claim", "verdict")
        for number, claim in enumerate(claims.claims, 1):
            table.add_row(str(number), claim.text, claim.verdict)
        console.print(table)
        console.print(claims.caveat, end="\n" if claims.caveat else "")
    if summary.missing:
        console.print("\n  ".join(summary.missing), soft_wrap=True)


def _table(*headings: str) -> Table:
    columns = [Column(Text(heading), overflow="fold") for heading in headings]
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
