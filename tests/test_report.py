"""The page, the terminal table, the figures, and the two-tricks study's claims."""

import html
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.report import tables, terminal
from jaxrl_div.store.labelling import assemble
from jaxrl_div.study_spec import overrides


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_page_is_self_contained_and_labels_stay_text(stored, awkward_labels):
    folder = stored[1]
    page = (folder / "report.html").read_text("utf-8")
    assert "<b>x</b>" not in page
    assert "<i>name</i>" not in page
    assert all(f">{html.escape(label)}</td>" in page for label in awkward_labels)
    sources = re.findall(r'(?:src|href)="(.{10})', page)
    assert sources == ["data:image"] * 11
    assert len(list((folder / "figures").iterdir())) == 11
    assert "turned non-finite" in page
    assert "<h2>Claims" not in page


def test_labels_stay_text_in_the_terminal(stored, awkward_labels, capsys):
    terminal.show(tables.summarise(stored[2]), None)
    printed = capsys.readouterr().out
    assert all(label in printed for label in awkward_labels)


def test_scatter_shows_every_run_and_the_largest_possible_q(stored, awkward_labels):
    results = stored[2].sel(gamma=0.9, steps_setting=400)
    ax = pyplot.subplot()
    assert jd.plot.scatter(results, ax=ax) is ax
    ax.figure.canvas.draw()
    points = np.concatenate([series.get_offsets() for series in ax.collections])
    runs = np.stack([results.max_q, results.discounted_return], -1).reshape(-1, 2)
    np.testing.assert_allclose(points, runs[:-3])
    bound, crosses = ax.lines
    np.testing.assert_allclose(crosses.get_ydata(), runs[-3:, 1])
    assert bound.get_xdata()[0] == pytest.approx(10)
    texts = ax.get_legend().get_texts()
    assert [text.get_text() for text in texts[:6]] == awkward_labels
    assert not any(text.get_parse_math() for text in texts)


def test_violins_have_a_panel_for_each_other_axis(stored):
    axes = jd.plot.violin(stored[2].isel(steps_setting=0), by="rate")
    assert [ax.get_title() for ax in axes] == ["gamma=0.9", "gamma=1.0"]
    assert [ax.get_yscale() for ax in axes] == ["log", "log"]
    dashed = [
        [line for line in ax.lines if line.get_linestyle() == "--"] for ax in axes
    ]
    assert list(map(len, dashed)) == [1, 0]


def test_curves_draw_the_median_and_a_band(stored):
    runs = stored[2].isel(gamma=0, steps_setting=1, rate=2)
    ax = jd.plot.curves(runs)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median(runs.curve_max_q, 0))
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), runs.curve_steps[0])
    band = np.concatenate([path.vertices for path in ax.collections[0].get_paths()])
    highest = np.nanmax(np.quantile(runs.curve_max_q, 0.75, axis=0))
    assert band[:, 1].max() == pytest.approx(highest)
    assert ax.get_xlabel() == "steps"


def test_figures_as_pdf_and_svg_follow_later_reports(command):
    grid = {"gamma": [0.5, 0.9]}
    study = jd.Study(kind="planning", settings={"problem": "baird"}, grid=grid, seeds=1)
    jd.run(study, "out", device="cpu")
    assert "unknown format 'jpg'" in command("report", "out", "--format=jpg").stderr
    assert command("report", "out", "--format=pdf", "--format=SVG").exit_code == 0
    figures = Path("out/figures")
    pdf, svg = figures / "value_error.pdf", figures / "value_error.svg"
    assert pdf.read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in pdf.read_bytes()
    inches = float(ElementTree.parse(svg).getroot().get("width")[:-2]) / 72
    assert 3 < inches < 5, "one panel suits one column of a paper"

    before = svg.read_bytes()
    (figures / "mine.svg").write_bytes(before)
    jd.run(replace(study, grid={"gamma": [0.5, 0.7, 0.9]}), "out", device="cpu")
    assert (figures / "mine.svg").read_bytes() == before != svg.read_bytes()
    stems = [{p.stem for p in figures.glob(f"*.{kind}")} for kind in ("png", "pdf")]
    assert stems[0] == stems[1]


def test_a_heat_map_writes_its_numbers(stored):
    runs = stored[2].isel(rate=2)
    ax = jd.plot.heatmap(runs, "episode_return", "gamma", "steps_setting")
    means = runs.episode_return.mean("seed").T.values.ravel()
    np.testing.assert_allclose([float(t.get_text()) for t in ax.texts], means, 5e-3)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_study_too_short_for_any_update_still_reports(tmp_path):
    jd.run(jd.Study(settings={"env": "CartPole-v1", "steps": 3}, seeds=1), out=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "1 of 1 runs made no update, and are left out of the rates" in page
    assert "0/1" not in page.partition("<tbody>")[2].partition("</tbody>")[0]
    assert "1 of 1 runs finished no episode" in page


def as_published(**options):
    """Return made-up results of the two-tricks study, in which every claim is true."""
    study = overrides.apply(
        api.find_study("two-tricks"),
        **{"seeds": None, "only": [], "fixed": []} | options,
    )
    typical = {
        "CartPole-v1": [70, 95, 50, 85],
        "Acrobot-v1": [-99, -85, -90, -70],
        "MountainCar-v0": [-86.6, -86.3, -86.5, -78],
    }
    spread = np.linspace(-1, 1, len(study.seed_list))
    returns, max_q = [], []
    for cell in study.cells:
        agent = cell.replay + 2 * cell.target_network
        wide = (cell.env, agent) == ("Acrobot-v1", 1)
        returns.append(typical[cell.env][agent] + spread * (5 if wide else 0.01))
        max_q.append(50 + spread if cell.target_network else 300 + 100 * spread)
        if (cell.env, agent) == ("MountainCar-v0", 1):
            returns[-1][0], max_q[-1][0] = -75, 80
    columns = {"discounted_return": np.ravel(returns), "max_q": np.ravel(max_q)}
    columns["soft_diverged"] = columns["max_q"] > 100
    columns["finished"] = np.ones(study.num_runs, bool)
    return assemble(study, columns, {})


def verdicts(results):
    return [str(claim.verdict) for claim in api.judge_claims(results).claims]


@pytest.mark.parametrize(
    ("claim", "name", "env", "agent", "value"),
    [
        (1, "soft_diverged", "Acrobot-v1", "vanilla", np.arange(25) > 0),
        (2, "soft_diverged", "CartPole-v1", "both", np.arange(25) == 3),
        (3, "soft_diverged", "CartPole-v1", "memory", False),
        (4, "discounted_return", "MountainCar-v0", "vanilla", -80),
        (5, "discounted_return", "CartPole-v1", "both", 99),
        (6, "soft_diverged", "MountainCar-v0", "memory", True),
        (7, "max_q", "Acrobot-v1", "target", np.linspace(0, 9000, 25)),
        (8, "discounted_return", "CartPole-v1", "target", 80),
        (9, "discounted_return", "Acrobot-v1", "target", np.linspace(-150, -90, 25)),
    ],
)
def test_each_verdict_is_computed_from_the_results(claim, name, env, agent, value):
    results = as_published()
    results[name].loc[{"env": env, "agent": agent}] = value
    assert verdicts(results) == [
        "fails" if n == claim else "holds" for n in range(1, 10)
    ]


def test_claims_are_judged_only_at_the_published_settings():
    assert verdicts(as_published(seeds="51-70", fixed=["gamma=0.99"])) == ["holds"] * 9
    changed = as_published(fixed=["episodes=600"])
    assert verdicts(changed) == ["not judged"] * 9
    assert (
        "25 of 25 soft-diverged"
        in api.judge_claims(changed).claims[0].findings[0].measured
    )


def test_claims_rest_only_on_what_was_run():
    by_claim = verdicts(as_published(only=["env=CartPole-v1"]))
    assert (by_claim[0], by_claim[5], by_claim[7]) == (
        "holds in part",
        "not judged",
        "holds",
    )
    assert verdicts(as_published(seeds="3"))[7] == "undecided"


def test_equal_returns_are_a_tie():
    results = as_published()
    results.discounted_return.loc[
        {"env": "MountainCar-v0", "agent": ["vanilla", "memory"]}
    ] = -86.6
    claim = api.judge_claims(results).claims[3]
    assert (claim.findings[4].verdict, claim.verdict) == ("tie", "holds in part")


def test_small_numbers_keep_their_significant_digits():
    shown = [tables.format_decimals(x, 2) for x in (0.0015, 0.0042, -3e-7, 0, 12.345)]
    assert shown == ["0.0015", "0.0042", "-3e-07", "0.00", "12.35"]
