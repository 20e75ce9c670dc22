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


def _integer_from_float(value: Any) -> Any:
    """Let 1e6 stand for 1,000,000."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


MAX_STEPS = 2_000_000_000  # Counters are int32, and a last block must fit too.
MAX_FLOAT32 = 3.4e38


def _check_interval(bounds: list[float], info: ValidationInfo) -> list[float]:
    if len(bounds) != 2 or not -MAX_FLOAT32 < bounds[0] <= bounds[1] < MAX_FLOAT32:
        raise StudyError(f"{info.field_name} = {bounds}: must be [lowest, highest].")
    return bounds


Interval = Annotated[list[float], AfterValidator(_check_interval)]
Integer = Annotated[int, BeforeValidator(_integer_from_float)]
Count = Annotated[Integer, Field(ge=1, le=MAX_STEPS)]
Probability = Annotated[float, Field(ge=0, le=1)]
StepSize = Annotated[float, Field(ge=0, le=MAX_FLOAT32)]


class Input(NamedTuple):
    """How a setting that can be a file or a Python object is read and stored.

    The contents that `read` and `adopt` return have a `name` and a `digest`.

    Attributes:
        built_in: The names that need no file.
        read: It returns the contents of a file.
        adopt: It returns the contents of an object, or None for a plain value.
        write: It saves contents to a file that `read` accepts.
    """

    built_in: Collection[str]
    read: Callable[[Path], Any]
    adopt: Callable[[Any], Any]
    write: Callable[[Any, Path], None]


def check_table(
    name: str, table: dict[str, Any], *, allow_text: bool = False
) -> dict[str, Any]:
    """Return a table of parameters, if float32 can hold each of its numbers.

    A value may also be a boolean, a list, or text if `allow_text` is true.
    """
    also_text = "text, " if allow_text else ""
    for key, value in table.items():
        for item in value if isinstance(value, list) else [value]:
            is_number = isinstance(item, int | float) and abs(item) < MAX_FLOAT32
            if not (is_number or (allow_text and isinstance(item, str))):
                raise StudyError(
                    f"{name}.{key} = {value!r}: must be a finite number, "
                    f"{also_text}true or false, or a list of those."
                )
    return table


def to_builtin(value: Any) -> Any:
    """Return `value` as TOML can hold it: paths as text, and sequences as lists."""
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
    """Everything about one run but its seed, checked and with defaults filled in.

    Each learner has a subclass with a field for each setting. The docstring under a
    field is its entry in the manual, which docs/settings.py writes.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False
    )

    # Pairs of settings of which a run has only one. Overriding one removes the other.
    alternatives: ClassVar[tuple[frozenset[str], ...]] = ()
    # The settings that can be a file or a Python object.
    inputs: ClassVar[Mapping[str, Input]] = {}
    # The settings that can be a user's code, each with its built-in names.
    plugins: ClassVar[Mapping[str, Collection[str]]] = {}
    # For a release that added settings, the values that earlier results ran with.
    former_defaults: ClassVar[Mapping[tuple[int, int], Mapping[str, Any]]] = {}
    # The names that settings have in results of formats 1 and 2, and their names now.
    renamed: ClassVar[Mapping[str, str]] = {}
    # The dimensions of each result that is neither a number nor a curve over time.
    result_dims: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The advice that an error gives when a run does not fit in memory.
    memory_advice: ClassVar[str] = ""

    @property
    def user_code(self) -> frozenset[str]:
        """The names of the plug-ins and user-registered environments that it runs."""
        values = (getattr(self, name) for name in self.plugins)
        return frozenset(value.name for value in values if isinstance(value, Plugin))

    @property
    def change_since_format_2(self) -> str:
        """How such a run differs from one stored in format 1 or 2, or "" if not."""
        return ""

    @classmethod
    def built_in(cls, name: str) -> Collection[str] | None:
        """Return the built-in names of a setting that can also be a file or object.

        It returns None for any other setting.
        """
        return (
            cls.inputs[name].built_in if name in cls.inputs else cls.plugins.get(name)
        )

    @classmethod
    def displaced_by(cls, name: str) -> frozenset[str]:
        """Return the settings that giving `name` overrides, itself included."""
        pairs = (pair for pair in cls.alternatives if name in pair)
        return next(pairs, frozenset({name}))

    @classmethod
    def overlay(
        cls, base: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return `base` with the overrides. Tables like `env_params` merge by key."""
        displaced = {
            other for name in overrides for other in cls.displaced_by(name)
        } - set(overrides)
        merged = {name: value for name, value in base.items() if name not in displaced}
        for name, value in overrides.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if both_tables else value
        return merged

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Return checked settings, or raise a `StudyError` for the first fault."""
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
    """Return a seed if it fits a key's 32 bits. A larger one would repeat a smaller."""
    if isinstance(seed, bool) or not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise StudyError(
            f"seed {seed!r} is out of range: it must be a whole number from 0 to "
            f"{2**32 - 1}."
        )
    return seed
