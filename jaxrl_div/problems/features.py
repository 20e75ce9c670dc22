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
    """Return the feature matrix that a study would use, sparse and of shape [S, F].

    Args:
        problem: A built-in name, a path or an MDP.
        family: A name such as "slices", a matrix, or the path of one.
        normalise: Whether to scale each state's features to sum to 1.
        **params: The `feature_params` of a study.
    """
    mdp = sources.problem(problem)
    return build(
        mdp, _resolve_family(family), params, normalise=normalise
    ).values.copy()


def _resolve_family(given: Any) -> str | Matrix:
    """Return the name of a family as it is, or a matrix from an array or a file."""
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
    """Return the features of an MDP's states. Equal arguments share one matrix."""
    params_json = json.dumps(
        params, sort_keys=True, default=lambda x: np.asarray(x).tolist()
    )
    return _build_cached(mdp, family, params_json, normalise)


@lru_cache(64)
def check_averaging(mdp: MDP, matrix: Matrix, *, any_sum: bool) -> None:
    """Refuse features on which the averaging update could diverge.

    They must not be negative. Unless `any_sum` is true, each state's must also sum to
    at most 1.
    """
    _check_nonnegative(mdp, matrix.values, "averaging")
    sums = matrix.values.sum(1)
    if not any_sum and sums.max() > 1 + arrays.SUM_TOLERANCE:
        state = mdp.describe(int(sums.argmax()))
        raise feature_sum_error(f"those of {state} sum to {sums.max():.4g}")


def feature_sum_error(evidence: str) -> StudyError:
    """Return the error for features whose sum may pass 1, which `evidence` shows."""
    return StudyError(
        f"averaging assumes features that sum to 1, and {evidence}. Set normalise = "
        "true to scale them, or false to use them as they are."
    )


@lru_cache(64)
def _build_cached(
    mdp: MDP, family: str | Matrix, params_json: str, normalise: bool
) -> Matrix:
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
        values = _encode_states(mdp, family, json.loads(params_json))
    if normalise:
        _check_nonnegative(mdp, values, "normalising")
        sums = values.sum(1)
        values = sparse.diags_array(1 / np.where(sums > 0, sums, 1)) @ values
    return Matrix(values)


def _encode_states(
    mdp: MDP, family: str, params: Mapping[str, Any]
) -> sparse.csr_array:
    """Apply an encoder to the coordinates of every state."""
    points = mdp.coordinates if mdp.layout else mdp.coordinates[~mdp.terminal]
    low, high = points.min(0), points.max(0)
    encoder = encoders.make(
        family, params, low, high, integer_points=not (points % 1).any()
    )
    if mdp.num_states * encoder.active > MAX_ENTRIES:
        raise StudyError(
            f"{mdp.num_states:,} states with {encoder.active:,} active features each "
            f"pass the limit of {MAX_ENTRIES:,} entries."
        )
    index, values = encoder(mdp.coordinates)
    states = np.arange(mdp.num_states).repeat(encoder.active)
    entries = values.ravel(), (states, index.ravel())
    return sparse.csr_array(entries, (mdp.num_states, encoder.size))


def _check_nonnegative(mdp: MDP, values: sparse.csr_array, purpose: str) -> None:
    entries = values.tocoo()
    if (index := arrays.first_true(entries.data < 0)) is not None:
        raise StudyError(
            f"{purpose} needs features that are not negative, and feature "
            f"{entries.col[index]} of {mdp.describe(entries.row[index])} is "
            f"{entries.data[index]:g}."
        )
