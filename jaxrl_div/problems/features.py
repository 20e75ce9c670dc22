"""The features of a finite MDP's states, as a matrix."""

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems import arrays, encoders, sources
from jaxrl_div.problems.matrix import Matrix
from jaxrl_div.problems.mdp import MDP

MAX_ENTRIES = 2**26


def features(
    problem: Any, family: Any = "tabular", *, normalise: bool = False, **params: Any
) -> sparse.csr_array:
    """The feature matrix that a study would use, sparse and of shape [S, F].

    Args:
        problem: A built-in name, a path or an MDP.
        family: A name such as "slices", a matrix, or the path of one.
        normalise: Whether to scale each state's features to sum to 1.
        **params: The `feature_params` of a study.
    """
    mdp = sources.problem(problem)
    return build(mdp, resolve(family), params, normalise=normalise).values.copy()


def resolve(given: Any) -> str | Matrix:
    if not isinstance(given, str | os.PathLike):
        return Matrix(given)
    if given in encoders.FAMILIES:
        return str(given)
    if not sources.is_file_name(given):
        raise unknown_name("features", given, encoders.FAMILIES)
    return sources.read_matrix(Path(given).expanduser())


def build(
    mdp: MDP, family: str | Matrix, params: Mapping[str, Any], *, normalise: bool
) -> Matrix:
    text = json.dumps(params, sort_keys=True, default=lambda x: np.asarray(x).tolist())
    return _built(mdp, family, text, normalise)


@lru_cache(64)
def check_averaging(mdp: MDP, matrix: Matrix, *, any_sum: bool) -> None:
    """Averaging needs features that are not negative, and that sum to at most 1."""
    _check_signs(mdp, matrix.values, "averaging")
    sums = matrix.values.sum(1)
    if not any_sum and sums.max() > 1 + arrays.SLACK:
        where = mdp.describe(int(sums.argmax()))
        raise may_expand(f"those of {where} sum to {sums.max():.4g}")


def may_expand(evidence: str) -> StudyError:
    return StudyError(
        f"averaging assumes features that sum to 1, and {evidence}. Set normalise = "
        "true to scale them, or false to use them as they are."
    )


@lru_cache(64)
def _built(mdp: MDP, family: str | Matrix, params: str, normalise: bool) -> Matrix:
    if isinstance(family, Matrix):
        values = family.values
        if values.shape[0] != mdp.num_states:
            raise StudyError(
                f"features has {values.shape[0]:,} rows, and the problem has "
                f"{mdp.num_states:,} states, terminal ones included."
            )
    elif family == "tabular":
        values = sparse.eye_array(mdp.num_states, format="csr")
    else:
        values = _encoded(mdp, family, json.loads(params))
    if normalise:
        _check_signs(mdp, values, "normalising")
        sums = values.sum(1)
        values = sparse.diags_array(1 / np.where(sums > 0, sums, 1)) @ values
    return Matrix(values)


def _encoded(mdp: MDP, family: str, params: Mapping[str, Any]) -> sparse.csr_array:
    points = mdp.coordinates if mdp.layout else mdp.coordinates[~mdp.terminal]
    low, high = points.min(0), points.max(0)
    encoder = encoders.make(family, params, low, high, on_a_grid=not (points % 1).any())
    if mdp.num_states * encoder.active > MAX_ENTRIES:
        raise StudyError(
            f"{mdp.num_states:,} states with {encoder.active:,} active features each "
            f"pass the limit of {MAX_ENTRIES:,} entries."
        )
    index, values = encoder(mdp.coordinates)
    states = np.arange(mdp.num_states).repeat(encoder.active)
    entries = values.ravel(), (states, index.ravel())
    return sparse.csr_array(entries, (mdp.num_states, encoder.size))


def _check_signs(mdp: MDP, values: sparse.csr_array, what: str) -> None:
    entries = values.tocoo()
    if (at := arrays.first(entries.data < 0)) is not None:
        raise StudyError(
            f"{what} needs features that are not negative, and feature "
            f"{entries.col[at]} of {mdp.describe(entries.row[at])} is "
            f"{entries.data[at]:g}."
        )
