"""The figures and the self-contained page of a results folder."""

import base64
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr
from matplotlib import style
from matplotlib.figure import Figure

from jaxrl_div.analysis import inventory
from jaxrl_div.report import FORMATS, gallery, panels
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.claims import Judged
from jaxrl_div.report.tables import Table

PANELS_A_FIGURE = 12
MAX_PANELS = 48
# The same report, whatever the caller's settings. Publishers refuse Type 3 fonts.
STYLE: Any = ["default", {"pdf.fonttype": 42}]


def write(
    results: xr.Dataset,
    folder: Path,
    table: Table,
    claims: Judged | None,
    formats: Collection[str] = (),
) -> None:
    """Figures are PNG, in `formats`, and in any format that the last report had."""
    chosen = (claims and claims.figures(results)) or gallery.of(results)
    (home := folder / "figures").mkdir(exist_ok=True)
    wanted = {"png", *formats}
    for path in _earlier(home):  # a report of fewer runs may have had other figures
        wanted.add(path.suffix[1:])
        path.unlink()
    with style.context(STYLE):
        figures = [each for one in chosen for each in _saved(one, home, wanted)]
    most = max((len(one.chart.panels) for one in chosen), default=0)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = templates.get_template("page.html.jinja").render(
        about=results.attrs,
        made_by=inventory.made_by(results),
        runs=int(results["finished"].sum()),
        seeds=results.sizes["seed"],
        updates=int(results["updates"].sum()),
        table=table,
        claims=claims,
        figures=figures,
        panels_left_out=max(most - MAX_PANELS, 0),
    )
    (folder / "report.html").write_text(text, "utf-8")


def _saved(
    captioned: Captioned, folder: Path, formats: set[str]
) -> Iterator[tuple[str, str]]:
    """Save a chart as one figure or several, and yield each caption and base64."""
    stem, chart, caption = captioned
    starts = range(0, min(len(chart.panels), MAX_PANELS), PANELS_A_FIGURE)
    for number, start in enumerate(starts, 1):
        part = chart._replace(panels=chart.panels[start : start + PANELS_A_FIGURE])
        figure = Figure(dpi=170)
        part.fill(
            panels.lay_out(figure, len(part.panels), part.height), own_figure=True
        )
        # Laid out once and for all, since `savefig` would draw everything twice.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        name = stem if number == 1 else f"{stem}_{number}"
        for path in (folder / f"{name}.{suffix}" for suffix in formats):
            figure.savefig(path, metadata={"Creator": _mark(path)})
        yield caption, base64.b64encode((folder / f"{name}.png").read_bytes()).decode()


def _mark(path: Path) -> str:
    """With the name, so that a copy under another is the user's."""
    return f"jaxrl-div report: {path.name}"


def _earlier(folder: Path) -> list[Path]:
    """The figures of the report before. Each format keeps its metadata as text."""
    files = (path for suffix in FORMATS for path in folder.glob(f"*.{suffix}"))
    return [
        path
        for path in files
        if path.is_file() and os.fsencode(_mark(path)) in path.read_bytes()
    ]
