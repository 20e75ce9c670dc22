"""The figures and the self-contained page of a results folder."""

import base64
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr
from matplotlib import style
from matplotlib.figure import Figure

from jaxrl_div.analysis import missing_runs
from jaxrl_div.report import cleanup, gallery, panels
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.claims import Judged
from jaxrl_div.report.tables import Table
from jaxrl_div.store import outputs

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
    chosen = (claims and claims.figures(results)) or gallery.default_figures(results)
    # A report of fewer runs may have had other figures, so all the old ones go.
    wanted = {"png", *formats, *cleanup.clear(folder)}
    (folder / outputs.FIGURES).mkdir(exist_ok=True)
    with style.context(STYLE):
        figures = [each for one in chosen for each in _saved(one, folder, wanted)]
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
        made_by=missing_runs.describe_provenance(results),
        runs=int(results["finished"].sum()),
        seeds=results.sizes["seed"],
        updates=int(results["updates"].sum()),
        table=table,
        claims=claims,
        figures=figures,
        panels_left_out=max(most - MAX_PANELS, 0),
    )
    outputs.write_text(folder, outputs.PAGE, text)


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
        paths = {each: _write(figure, folder, f"{name}.{each}") for each in formats}
        yield caption, base64.b64encode(paths["png"].read_bytes()).decode()


def _write(figure: Figure, folder: Path, name: str) -> Path:
    save = partial(figure.savefig, metadata={"Creator": cleanup.figure_mark(name)})
    return outputs.write(folder, f"{outputs.FIGURES}/{name}", save)
