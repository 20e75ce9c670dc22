"""Writing the figures and the self-contained page of a results folder."""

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
from jaxrl_div.report.claims import JudgedPublication
from jaxrl_div.report.tables import Table
from jaxrl_div.store import outputs

PANELS_PER_FIGURE = 12
MAX_PANELS = 48
# A report ignores the caller's matplotlib settings. Publishers refuse Type 3 fonts.
STYLE: Any = ["default", {"pdf.fonttype": 42}]


def write(
    results: xr.Dataset,
    folder: Path,
    table: Table,
    claims: JudgedPublication | None,
    formats: Collection[str] = (),
) -> None:
    """Write the page and its figures, in place of the folder's earlier report.

    Figures are saved as PNG, in `formats`, and in any format that the last report had.
    """
    chosen = (claims and claims.figures(results)) or gallery.default_figures(results)
    # A report of fewer runs may have had other figures, so all the old ones go.
    wanted = {"png", *formats, *cleanup.clear(folder)}
    (folder / outputs.FIGURES).mkdir(exist_ok=True)
    with style.context(STYLE):
        figures = [saved for one in chosen for saved in _save(one, folder, wanted)]
    most_panels = max((len(one.chart.panels) for one in chosen), default=0)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = templates.get_template("page.html.jinja").render(
        attrs=results.attrs,
        provenance=missing_runs.describe_provenance(results),
        runs=int(results["finished"].sum()),
        seeds=results.sizes["seed"],
        updates=int(results["updates"].sum()) if "updates" in results else None,
        table=table,
        claims=claims,
        figures=figures,
        panels_left_out=max(most_panels - MAX_PANELS, 0),
    )
    outputs.write_text(folder, outputs.PAGE, text)


def _save(
    captioned: Captioned, folder: Path, formats: set[str]
) -> Iterator[tuple[str, str]]:
    """Save a chart as one or more figures, and yield each caption and PNG in base64."""
    stem, chart, caption = captioned
    starts = range(0, min(len(chart.panels), MAX_PANELS), PANELS_PER_FIGURE)
    for number, start in enumerate(starts, 1):
        part = chart._replace(panels=chart.panels[start : start + PANELS_PER_FIGURE])
        figure = Figure(dpi=170)
        part.fill(
            panels.lay_out(figure, len(part.panels), part.height), own_figure=True
        )
        # The layout is fixed here, since `savefig` would otherwise draw it all twice.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        name = stem if number == 1 else f"{stem}_{number}"
        paths = {each: _write(figure, folder, f"{name}.{each}") for each in formats}
        yield caption, base64.b64encode(paths["png"].read_bytes()).decode()


def _write(figure: Figure, folder: Path, name: str) -> Path:
    save = partial(figure.savefig, metadata={"Creator": cleanup.figure_mark(name)})
    return outputs.write(folder, f"{outputs.FIGURES}/{name}", save)
