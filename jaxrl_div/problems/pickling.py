"""Send a user's object to a worker, even if it holds a gymnax wrapper.

A wrapper's `__getattr__` passes every unknown name to the object inside it. Unpickling
asks for `__setstate__` before that object is there, and so would recurse for ever.
"""

import io
import pickle
from types import FunctionType
from typing import Any

import cloudpickle


class Portable:
    """Unpickling this gives the object that it holds."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        _Pickler(stream := io.BytesIO()).dump(self._value)
        return pickle.loads, (stream.getvalue(),)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        forwards = isinstance(getattr(kind, "__getattr__", None), FunctionType)
        has_own_way = kind.__reduce__ is not object.__reduce__ or any(
            hasattr(kind, name) for name in ("__setstate__", "__slots__")
        )
        if forwards and not has_own_way:
            return _blank, (kind,), vars(obj), None, None, _fill
        return super().reducer_override(obj)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _fill(obj: Any, attributes: dict[str, Any]) -> None:
    vars(obj).update(attributes)
