"""A study's measurements with their verdicts, for each kind of learner."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from jaxrl_div.learners.deep import verdicts
from jaxrl_div.learners.finite import growth, regret
from jaxrl_div.store.columns import Columns, padding, slab_runs
from jaxrl_div.study_spec.study import Study

Arrays = dict[str, np.ndarray]
NEARLY = 0.9  # of the bound, which a run with enough copies could have reached


class Runs(NamedTuple):
    """A stretch of a study's runs."""

    study: Study
    span: range

    def cells(self) -> list[Any]:
        seeds = len(self.study.seed_list)
        return [self.study.cells[run // seeds] for run in self.span]

    def each(self, value: Callable[[Any], Any]) -> np.ndarray:
        """A function of the settings, for each run."""
        return np.array([*map(value, self.cells())])


def judge(study: Study, columns: Columns) -> tuple[Arrays, dict[str, str]]:
    """All results, the main ones first, and the attributes that go with them."""
    verdicts_of, leading = KINDS[study.kind]
    everything, step = range(study.num_runs), slab_runs(columns.layout)
    parts = []
    for first in everything[::step]:
        rows = slice(first, first + step)
        slab = {name: values[rows] for name, values in columns.arrays.items()}
        with np.errstate(divide="ignore", invalid="ignore"):  # of missing runs
            parts.append(verdicts_of(Runs(study, everything[rows]), slab))
        columns.release()
    judged, attrs = {}, {}
    for name in parts[0]:
        values = np.concatenate([part[name] for part in parts])
        judged[name] = np.where(columns.finished, values, padding(values.dtype))
    if layouts := _layouts(study):
        numbers = {None: -1} | {layout: i for i, layout in enumerate(layouts)}
        judged["maze"] = Runs(study, everything).each(lambda c: numbers[_layout(c)])
        attrs["mazes"] = json.dumps([asdict(layout) for layout in layouts])
    measured = {n: values for n, values in columns.arrays.items() if n not in judged}
    found = {"finished": columns.finished, **measured, **judged}
    ordered = {
        name: found[name] for name in (*leading.split(), *found) if name in found
    }
    return {name: values for name, values in ordered.items() if values.size}, attrs


def _dqn(runs: Runs, columns: Mapping[str, np.ndarray]) -> Arrays:
    gamma = runs.each(lambda cell: cell.gamma)
    judged = verdicts.verdicts(columns, gamma)

    if "steps_in_bound" not in columns:  # some of the runs are older than release 0.3
        return judged

    # Inverse double Q-learning takes its values from the online network.
    held_back = runs.each(
        lambda c: c.has_target_network and c.bootstrap != "inverse-double"
    )
    reach = verdicts.largest_reward(columns) * verdicts.reachable(
        gamma,
        runs.each(lambda cell: cell.n_step),
        np.where(held_back, columns["target_syncs"], columns["updates"]),
        np.where(held_back, runs.each(lambda cell: cell.target_tau), 1),
    )
    short = (gamma < 1) & (reach < NEARLY * judged["bound"])
    inside = columns["steps_in_bound"]
    judged |= {
        "reachable_bound": reach,
        "too_few_copies": held_back & short & ~judged["soft_diverged"],
        "first_crossing": np.where(inside < columns["steps"], inside + 1.0, np.nan),
    }
    if "policy" in columns:
        judged["regret"] = np.array([*map(_regret, runs.cells(), columns["policy"])])
    return judged


def _regret(cell: Any, policy: np.ndarray) -> float:
    if not cell.measures_truth:
        return np.nan
    return regret.policy_regret(cell.mdp, cell.gamma, policy[: cell.mdp.num_states])


def _planning(runs: Runs, columns: Mapping[str, np.ndarray]) -> Arrays:
    curve, converged = (
        (columns["curve_sweeps"], columns["curve_max_value"]),
        columns["converged"],
    )
    grows = growth.diverges(*curve, _largest_truth(columns), np.zeros_like(converged))
    spurious = columns.get("spurious", np.zeros_like(converged))
    diverged = columns["nonfinite"] | (grows & ~converged & ~spurious)
    return {
        "status": np.select(
            [converged, spurious, diverged],
            ["converged", "spurious", "diverged"],
            "unsettled",
        ),
        "diverged": diverged,
        "growth": growth.rate(*curve),
    }


def _linear(runs: Runs, columns: Mapping[str, np.ndarray]) -> Arrays:
    gamma = runs.each(lambda cell: cell.gamma)
    sampled = runs.each(lambda cell: not cell.expected)
    reward = np.maximum(-columns["reward_min"], columns["reward_max"])
    # An exploring policy's values can lie far beyond V*. Even at γ = 1, though, a sound
    # update adds at most one reward to them.
    horizon = 1 / np.maximum(1 - gamma, 1 / columns["steps"])
    reach = reward * horizon
    if "value_low" in columns:  # formats 1 and 2 lack the possible range
        reach = np.fmin(reach, np.maximum(-columns["value_low"], columns["value_high"]))
    reach = np.fmax(_largest_truth(columns), reach)

    in_episodes, sizes = columns["in_episodes"][:, None], columns["curve_max_q"]
    times = np.where(in_episodes, columns["curve_episodes"], columns["curve_steps"])
    grows = growth.diverges(times, sizes, reach, sampled)
    return {
        "diverged": columns["nonfinite"] | grows,
        "growth": growth.rate(times, sizes),
        "bound": verdicts.bound(columns, gamma),
    }


def _largest_truth(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    truth = columns.get("true_values", np.zeros((1, 0)))  # an environment has none
    return np.fmax.reduce(abs(truth), axis=1, initial=0)


def _layout(cell: Any) -> Any:
    return cell.mdp.layout if cell.measures_truth else None


def _layouts(study: Study) -> list[Any]:
    return list(dict.fromkeys(filter(None, map(_layout, study.cells))))


class Kind(NamedTuple):
    verdicts: Callable[[Runs, Mapping[str, np.ndarray]], Arrays]
    leading: str


KINDS = {
    "dqn": Kind(
        _dqn,
        "steps updates episodes target_syncs max_q bound soft_diverged diverged "
        "ever_diverged nonfinite discounted_return episode_return still_growing judged "
        "value_low value_high sample_low sample_high",
    ),
    "planning": Kind(_planning, "sweeps status value_error greedy_steps"),
    "linear": Kind(
        _linear,
        "steps updates episodes max_q bound diverged nonfinite growth "
        "discounted_return episode_return mean_return value_error rms_error",
    ),
}
