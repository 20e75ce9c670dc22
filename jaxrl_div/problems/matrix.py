"""A matrix of features: a row for each state, and a column for each feature."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.problems import arrays


class Matrix:
    """A checked feature matrix, which equals any other with the same contents.

    Attributes:
        values: A SciPy sparse array of shape [states, features].
        name: Its label in a study. If it is empty, the label is made from the digest.
    """

    name = ""

    def __init__(self, given: Any) -> None:
        from scipy import sparse

        if not sparse.issparse(given):
            given = arrays.as_floats("features", given)
        if given.ndim != 2 or 0 in given.shape:
            raise StudyError(
                f"features has shape {given.shape}: it must be [states, features]."
            )
        self.values = sparse.csr_array(given, copy=True)
        self.values.data = arrays.as_floats("the features' data", self.values.data)
        self.values.sum_duplicates()
        self.values.eliminate_zeros()

    @cached_property
    def digest(self) -> str:
        """A hash of the contents, by which stored results identify the matrix."""
        values = self.values
        sha = hashlib.sha256(values.data.tobytes())
        for part in (values.shape, values.indices, values.indptr):
            sha.update(np.asarray(part, np.int64).tobytes())
        return sha.hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matrix) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)
