"""The figures and the self-contained page of a results folder."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import jinja2
import xarray as xr
from matplotlib import style
from matplotlib.figure import Figure
from PIL import Image

from jaxrl_div.analysis import inventory
from jaxrl_div.report import gallery, panels
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.claims import Judged
from jaxrl_div.report.tables import Table

PANELS_A_FIGURE = 12
MAX_PANELS = 48


def write(
    results: xr.Dataset, folder: Path, table: Table, claims: Judged | None
) -> None:
    chosen = (claims and claims.figures(results)) or gallery.of(results)
    (folder / "figures").mkdir(exist_ok=True)
    _remove_earlier(folder / "figures")
    with style.context("default"):  # the same report, whatever the caller's settings
        figures = [each for one in chosen for each in _saved(one, folder / "figures")]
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


def _saved(captioned: Captioned, folder: Path) -> Iterator[tuple[str, str]]:
    """Save a chart as one figure or several, and yield each caption and base64."""
    stem, chart, caption = captioned
    starts = range(0, min(len(chart.panels), MAX_PANELS), PANELS_A_FIGURE)
    for number, start in enumerate(starts, 1):
        part = chart._replace(panels=chart.panels[start : start + PANELS_A_FIGURE])
        figure = Figure(dpi=130)
        part.fill(
            panels.lay_out(figure, len(part.panels), part.height), own_figure=True
        )
        # Laid out once and for all, since `savefig` would draw everything twice.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        path = folder / (f"{stem}.png" if number == 1 else f"{stem}_{number}.png")
        figure.savefig(path, metadata={"Source": _mark(path)})
        yield caption, base64.b64encode(path.read_bytes()).decode()


def _mark(path: Path) -> str:
    """With the name, so that a copy under another is the user's."""
    return f"jaxrl-div report: {path.name}"


def _remove_earlier(folder: Path) -> None:
    """A report of fewer runs may have had figures that this one lacks."""
    for path in folder.glob("*.png"):
        with suppress(OSError):  # no picture, so not ours
            with Image.open(path) as image:
                is_ours = image.info.get("Source") == _mark(path)
            if is_ours:
                path.unlink()
