"""Pickling of a user's object for a worker, even if it holds a gymnax wrapper.

A wrapper's `__getattr__` passes every unknown name to the object inside it. Unpickling
asks for `__setstate__` before that object is there, and so would recurse for ever.
"""

import io
import pickle
from types import FunctionType
from typing import Any

import cloudpickle


class Portable:
    """A holder that is safe to pickle, and that unpickles as the object in it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        _Pickler(stream := io.BytesIO()).dump(self._value)
        return pickle.loads, (stream.getvalue(),)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        cls = type(obj)
        forwards_attributes = isinstance(
            getattr(cls, "__getattr__", None), FunctionType
        )
        has_custom_pickling = cls.__reduce__ is not object.__reduce__ or any(
            hasattr(cls, name) for name in ("__setstate__", "__slots__")
        )
        if forwards_attributes and not has_custom_pickling:
            return _new_object, (cls,), vars(obj), None, None, _set_attributes
        return super().reducer_override(obj)


def _new_object(cls: type) -> Any:
    return object.__new__(cls)


def _set_attributes(obj: Any, attributes: dict[str, Any]) -> None:
    vars(obj).update(attributes)
