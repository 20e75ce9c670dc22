"""The base of every learner's settings. Checking them does not load JAX."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, NamedTuple, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems.plugin import Plugin


def _whole(value: Any) -> Any:
    """Let 1e6 stand for 1,000,000."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


MAX_STEPS = 2_000_000_000  # counters are int32, with room for a last block
MAX_FLOAT32 = 3.4e38


def _check_interval(ends: list[float], info: ValidationInfo) -> list[float]:
    if len(ends) != 2 or not -MAX_FLOAT32 < ends[0] <= ends[1] < MAX_FLOAT32:
        raise StudyError(f"{info.field_name} = {ends}: must be [lowest, highest].")
    return ends


Interval = Annotated[list[float], AfterValidator(_check_interval)]
Integer = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Integer, Field(ge=1, le=MAX_STEPS)]
Probability = Annotated[float, Field(ge=0, le=1)]
StepSize = Annotated[float, Field(ge=0, le=MAX_FLOAT32)]


class Input(NamedTuple):
    """How a setting's files and objects become contents, with a `name` and `digest`."""

    built_in: Collection[str]
    read: Callable[[Path], Any]
    adopt: Callable[[Any], Any]  # None for a value that a study file could hold
    write: Callable[[Any, Path], None]


def checked_table(
    name: str, table: dict[str, Any], *, text: bool = False
) -> dict[str, Any]:
    """Parameters that single precision can hold, or with `text` that too."""
    for key, value in table.items():
        for item in value if isinstance(value, list) else [value]:
            is_number = isinstance(item, int | float) and abs(item) < MAX_FLOAT32
            if not (is_number or (text and isinstance(item, str))):
                raise StudyError(
                    f"{name}.{key} = {value!r}: must be a finite number, "
                    f"{'text, ' * text}true or false, or a list of those."
                )
    return table


def to_builtin(value: Any) -> Any:
    """`value` with paths, arrays, tuples and ranges as TOML's text and lists."""
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_builtin(item) for item in value]
    return value


class Settings(BaseModel):
    """Everything about one run but its seed, with defaults filled in.

    Each setting has a docstring, from which docs/settings.py writes the manual's page.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False
    )

    # Pairs of which a run has only one, so that an override displaces the other.
    alternatives: ClassVar[tuple[frozenset[str], ...]] = ()
    # The settings that can be a file or a Python object.
    inputs: ClassVar[Mapping[str, Input]] = {}
    # The settings that can be a user's code, each with its built-in names.
    plugins: ClassVar[Mapping[str, Collection[str]]] = {}
    # By release, the former defaults of settings that it was the first to have.
    former_defaults: ClassVar[Mapping[tuple[int, int], Mapping[str, Any]]] = {}
    # The names that settings have in results of formats 1 and 2, and their names now.
    renamed: ClassVar[Mapping[str, str]] = {}
    # The dimensions of each result that is neither a number nor a curve over time.
    result_dims: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The advice for a run that is too large.
    to_save_memory: ClassVar[str] = ""

    @property
    def own_code(self) -> frozenset[str]:
        """The names of the user's code that such a run holds."""
        values = (getattr(self, name) for name in self.plugins)
        return frozenset(value.name for value in values if isinstance(value, Plugin))

    @property
    def change_since_format_2(self) -> str:
        """How such a run now differs from one stored in format 1 or 2, if it does."""
        return ""

    @classmethod
    def built_in(cls, name: str) -> Collection[str] | None:
        """The names that a setting can be besides a file, or None if it is no file."""
        return (
            cls.inputs[name].built_in if name in cls.inputs else cls.plugins.get(name)
        )

    @classmethod
    def displaced_by(cls, name: str) -> frozenset[str]:
        """The settings that setting `name` overrides, itself included."""
        pairs = (pair for pair in cls.alternatives if name in pair)
        return next(pairs, frozenset({name}))

    @classmethod
    def overlay(cls, base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
        """`base` overridden by `top`. Tables such as `env_params` merge key by key."""
        rivals = {rival for name in top for rival in cls.displaced_by(name)} - set(top)
        merged = {name: value for name, value in base.items() if name not in rivals}
        for name, value in top.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if both_tables else value
        return merged

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check `values`, and raise a `StudyError` about the first that is wrong."""
        for name in values:
            if name in cls.renamed:
                raise StudyError(f"the setting {name!r} is now {cls.renamed[name]!r}.")
            if name not in cls.model_fields:
                raise unknown_name("setting", name, cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as errors:
            error = errors.errors()[0]
        if isinstance(cause := error.get("ctx", {}).get("error"), StudyError):
            raise cause
        name = str(error["loc"][0])
        if error["type"] == "missing":
            raise StudyError(f"the setting {name!r} is required.")
        if error["type"] == "literal_error":
            raise unknown_name(
                name, values[name], get_args(cls.model_fields[name].annotation)
            )
        reason = error["msg"].replace("Input should", "must")
        if len(error["loc"]) > 1:
            reason = f"each entry {reason}"
        raise StudyError(f"{name} = {values[name]!r}: {reason}.")


def check_seed(seed: Any) -> int:
    """A key holds 32 bits of seed, so a larger one would repeat a smaller."""
    if isinstance(seed, bool) or not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise StudyError(
            f"seed {seed!r} is out of range: it must be a whole number from 0 to "
            f"{2**32 - 1}."
        )
    return seed
