"""The `jaxrl-div` command."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from jaxrl_div import api
from jaxrl_div.errors import StudyError, StudyWarning, unknown_name
from jaxrl_div.execution import cache, process, stopping
from jaxrl_div.execution.placement import parse as parse_placement
from jaxrl_div.report import FORMATS
from jaxrl_div.store import outputs
from jaxrl_div.studies import BUILT_IN
from jaxrl_div.study_spec import files, overrides

if TYPE_CHECKING:
    from jaxrl_div.execution.plan import Plan

REPORT_BYTES = 2_000_000  # The typical size of the figures and the page.
RESUME_HINT = "What is stored is safe, and the same command goes on from there."
RESUME_HINT_AFTER_FRESH = "What is stored is safe. To go on, leave out --fresh."

app = typer.Typer(
    help="Find out when and why value-based reinforcement learning diverges.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyArgument = Annotated[
    str,
    typer.Argument(metavar="STUDY", help="A built-in study's name, or a TOML file."),
]


def _option(name: str, metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


@app.callback()
def _prepare() -> None:
    process.reduce_garbage_collection()
    # Study files are UTF-8, and a redirected console may have no γ.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")


@app.command("list")
def list_studies() -> None:
    """List the built-in studies."""
    width = max(map(len, BUILT_IN))
    for name in BUILT_IN:
        study = api.find_study(name)
        print(f"{name:<{width}}  {study.num_runs:>5,} runs  {study.description}")


@app.command()
def show(study: StudyArgument) -> None:
    """Print a study as a TOML file that you can copy and edit."""
    with _exit_status():
        if study in BUILT_IN:
            print(BUILT_IN[study].read_text("utf-8"), end="")
        else:
            print(files.dumps(api.find_study(study)), end="")


@app.command()
def run(
    study: StudyArgument,
    out: Annotated[
        Path | None,
        _option("--out", "DIR", "Where results go. Default: results/<study name>."),
    ] = None,
    seeds: Annotated[
        str | None, _option("--seeds", "N|A-B", "Run the seeds 1 to N, or A to B.")
    ] = None,
    fixed: Annotated[
        list[str] | None,
        _option("--set", "KEY=VALUE", "Fix a setting for every run. Repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None,
        _option("--only", "AXIS=LABEL", "Keep this label of an axis. Repeatable."),
    ] = None,
    device: Annotated[
        str | None,
        _option(
            "--device", "cpu|gpu|tpu", "The kind of device. Default: JAX's choice."
        ),
    ] = None,
    schedule: Annotated[
        str | None,
        _option(
            "--schedule",
            "cpu|accelerator",
            "Use a worker process for each core (cpu), or one vmap for each group of "
            "runs (accelerator). Default: the one that suits the device.",
        ),
    ] = None,
    memory: Annotated[
        str | None,
        _option(
            "--memory", "SIZE", "The memory limit, such as 8GB. Default: what is free."
        ),
    ] = None,
    shard: Annotated[
        str | None,
        _option("--shard", "I/N", "Run the I-th of N shares. `merge` joins them."),
    ] = None,
    scheduler: Annotated[
        str | None, _option("--scheduler", "ADDRESS", "Run on this Dask cluster.")
    ] = None,
    workers: Annotated[
        str | None,
        _option(
            "--workers", "N", "The number of CPU workers. Default: one for each core."
        ),
    ] = None,
    fresh: Annotated[
        bool,
        typer.Option(
            "--fresh", help="Move the folder's results aside and start again."
        ),
    ] = False,
    no_report: Annotated[
        bool, typer.Option("--no-report", help="Draw no figures and no page.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Print the runs, compilations, memory and disk needed, and stop.",
        ),
    ] = False,
) -> None:
    """Run or resume a study, store its results and draw its report."""
    resume_hint = RESUME_HINT_AFTER_FRESH if fresh else RESUME_HINT
    with _exit_status(resume_hint), cache.enable_for_command():
        chosen = overrides.apply(
            api.find_study(study), seeds=seeds, only=only or [], fixed=fixed or []
        )
        placement = parse_placement(
            device=device,
            schedule=schedule,
            memory=memory,
            shard=shard,
            client=scheduler,
            workers=workers,
        )
        # The jobs of an array run at once, so each shard needs a folder of its own.
        suffix = ".shard-{}-of-{}".format(*placement.shard) if shard else ""
        folder = out or Path("results", _folder_name(chosen.name) + suffix)
        if placement.device == "cpu":  # JAX then leaves any GPU untouched.
            os.environ["JAX_PLATFORMS"] = "cpu"
        path = folder.expanduser()
        if dry_run:
            plan = api.plan(chosen, path, placement, fresh=fresh)
            _print_plan(plan, folder, is_fresh=fresh)
            return
        results, summary = api.run_and_report(
            chosen, path, placement, progress=True, fresh=fresh, report=not no_report
        )
        if not placement.in_shard(chosen.num_runs).any():
            print(
                f"There is nothing to do: shard {shard} has none of the study's "
                f"{chosen.num_runs:,} runs."
            )
            return
        if results is None:
            print(f"The shard is stored in {folder}. Join all of them with `merge`.")
            return
        summary = summary or api.summarise(results, path, chosen)
        _print_report(summary, folder, has_page=not no_report)
        if (others := results["finished"].size - chosen.num_runs) > 0:
            print(f"It covers the whole folder, which has {others:,} runs more.")


@app.command()
def merge(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Folders of one study.")
    ],
    out: Annotated[Path, _option("--out", "DIR", "Where the joined results go.")],
) -> None:
    """Join the shards of one study, and name any runs that are missing."""
    with _exit_status():
        _, summary = api.merge_and_report(folders, out)
        _print_report(summary, out)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    formats: Annotated[
        list[str] | None,
        _option(
            "--format", "pdf|svg", "Also save the figures in this format. Repeatable."
        ),
    ] = None,
) -> None:
    """Redraw the figures and the page from stored results, finished or not."""
    with _exit_status():
        path, suffixes = folder.expanduser(), [name.lower() for name in formats or []]
        for suffix in suffixes:
            if suffix not in FORMATS:
                raise unknown_name("format", suffix, FORMATS)

        from jaxrl_div.store import collation

        _print_report(api.write_report(collation.load(path), path, suffixes), folder)


@contextmanager
def _exit_status(resume_hint: str = RESUME_HINT) -> Iterator[None]:
    """Turn errors into one line of text and an exit status, and print warnings plainly.

    The status is 2 for bad input, 130 after an interruption, and 1 for a failure of the
    machine. The last two add `resume_hint` to their message.
    """
    try:
        with (
            stopping.handling(signal.default_int_handler, signal.SIGTERM),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("default", StudyWarning)
            warnings.showwarning = _print_warning
            yield
    except StudyError as error:
        _fail(f"error: {error}", 2)
    except KeyboardInterrupt:
        _fail(f"interrupted. {resume_hint}", 130)
    except BrokenExecutor:
        _fail(
            f"error: a worker was killed, perhaps for lack of memory. {resume_hint}", 1
        )
    except MemoryError as error:
        _fail(
            f"error: {str(error).rstrip('.') or 'the memory ran out'}. {resume_hint}", 1
        )
    except BrokenPipeError:
        raise  # Typer then exits quietly.
    except OSError as error:
        _fail(f"error: {str(error).rstrip('.')}. {resume_hint}", 1)


def _print_warning(message: Warning | str, *location: object, **others: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _fail(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    raise typer.Exit(status)


def _folder_name(name: str) -> str:
    """Return a study's name in a form that is safe as one component of a path."""
    return re.sub(r"[^\w.\- ]", "_", name).strip(". ")[:60] or "study"


def _print_plan(plan: "Plan", folder: Path, *, is_fresh: bool) -> None:
    """Print what `--dry-run` shows."""
    from rich.filesize import decimal

    from jaxrl_div.store import fresh

    study = plan.study
    factors = [f"{len(axis.labels)} {axis.name}" for axis in study.axes]
    factors.append(f"{len(study.seed_list)} seeds")
    runs = f"{study.num_runs:,} ({' × '.join(factors)})"
    if plan.num_runs < study.num_runs:
        runs += f", of which {plan.num_runs:,} to do"
    print(f"runs          {runs}")
    print(f"compilations  {len(plan.work):,}")
    for assignment in plan.assignments:
        print(f"device        {assignment.describe()}")
    print(f"memory        about {decimal(plan.memory_bytes)}")
    print(f"disk          about {decimal(plan.disk_bytes + REPORT_BYTES)} in {folder}")
    if is_fresh and (aside := fresh.destination(folder.expanduser())):
        print(f"fresh         the earlier results would move to {aside}")


def _print_report(report: api.Report, folder: Path, *, has_page: bool = True) -> None:
    """Print the summary and the claims, and say where to find the rest."""
    from jaxrl_div.report import terminal

    terminal.show(*report)
    path = folder.expanduser()
    if has_page and (page := outputs.latest(path, outputs.PAGE)):
        print(f"\nReport: {folder / page.name}")
    else:
        print(f"\nResults: {folder}")
