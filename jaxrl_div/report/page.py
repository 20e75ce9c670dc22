"""The figures and the self-contained page of a results folder."""

import base64
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2
import xarray as xr
from matplotlib import style
from matplotlib.figure import Figure

from jaxrl_div.report import drawing, panels, tables
from jaxrl_div.report.claims import Judged

PANELS_A_FIGURE = 12
MAX_PANELS = 48
BANDS = "through training: the median over seeds, and a band for the middle half."


class Kind(NamedTuple):
    stem: str
    draw: Callable[..., drawing.Keys]
    caption: str


KINDS = (
    Kind(
        "scatter",
        partial(drawing.scatter, y="discounted_return"),
        "Return against max|Q| in the last episodes. Each point is a run.",
    ),
    Kind(
        "violin",
        drawing.violin,
        "The spread of max|Q| over seeds, on a log axis. A bar marks the median.",
    ),
    Kind("curves_max_q", partial(drawing.curves, y="max_q"), f"max|Q| {BANDS}"),
    *(
        Kind(
            f"curves_{name}",
            partial(drawing.curves, y=name),
            f"The {label} {BANDS} Smoothed over {drawing.SMOOTH:.0%} of a run.",
        )
        for name, label in drawing.RETURN_NAMES.items()
    ),
)


def write(results: xr.Dataset, folder: Path, claims: Judged | None) -> None:
    arranged = panels.arrange(results, by=None)
    (folder / "figures").mkdir(exist_ok=True)
    with style.context("default"):  # the same report, whatever the caller's settings
        figures = list(_figures(arranged[:MAX_PANELS], folder / "figures"))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = templates.get_template("page.html.jinja").render(
        about=results.attrs,
        versions=json.loads(results.attrs["versions"]),
        runs=int(results["finished"].sum()),
        seeds=results.sizes["seed"],
        updates=int(results["updates"].sum()),
        table=tables.summarise(results),
        claims=claims,
        figures=figures,
        panels_left_out=max(len(arranged) - MAX_PANELS, 0),
    )
    (folder / "report.html").write_text(text, "utf-8")


def _figures(arranged: list[panels.Panel], folder: Path) -> Iterator[tuple[str, str]]:
    """Save each figure, and yield its caption and its base64. No name holds a label."""
    starts = range(0, len(arranged), PANELS_A_FIGURE)
    for stem, draw, caption in KINDS:
        for number, start in enumerate(starts, 1):
            shown = arranged[start : start + PANELS_A_FIGURE]
            figure = Figure()
            drawing.fill(
                draw, shown, panels.lay_out(figure, len(shown)), own_figure=True
            )
            path = folder / (f"{stem}.png" if number == 1 else f"{stem}_{number}.png")
            figure.savefig(path, dpi=130)
            yield caption, base64.b64encode(path.read_bytes()).decode()
