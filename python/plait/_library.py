"""Finds libplait and declares its C API. ctypes releases the GIL for the length of each call."""

import ctypes
import json
import os
import sys
from collections.abc import Iterable, Mapping
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from ._errors import EngineFailure, Error, RequestError, UsageError

OK, PENDING, END = 0, 1, 2
_USAGE_ERROR, _REQUEST_ERROR, _ENGINE_FAILURE = -2, -3, -4

_OUT = POINTER(c_void_p)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {  # The result, and then the arguments.
    "plait_error_message": (c_char_p,),
    "plait_error_field": (c_char_p,),
    "plait_version": (c_char_p,),
    "plait_set_log_level": (c_int, c_char_p),
    "plait_string_free": (None, c_void_p),
    "plait_engine_new": (c_void_p,),
    "plait_engine_load": (c_int, c_void_p, c_char_p),
    "plait_engine_close": (None, c_void_p),
    "plait_engine_free": (None, c_void_p),
    "plait_engine_query": (c_int, c_void_p, c_char_p, c_char_p, _OUT),
    "plait_engine_request": (c_int, c_void_p, c_char_p, c_char_p, c_uint64, _OUT),
    "plait_answer_next": (c_int, c_void_p, c_int, _OUT),
    "plait_answer_cancel": (None, c_void_p),
    "plait_answer_free": (None, c_void_p),
    "plait_engine_wait": (c_int, c_void_p, POINTER(c_uint64), c_size_t, POINTER(c_size_t)),
    "plait_engine_add_request": (c_int, c_void_p, c_uint64, c_char_p),
    "plait_engine_abort_request": (c_int, c_void_p, c_uint64),
    "plait_engine_step": (c_int, c_void_p, _OUT),
}


def _find() -> str:
    if named := os.environ.get("PLAIT_LIBRARY"):
        return named
    names = {"win32": "bin/libplait.dll", "darwin": "lib/libplait.dylib"}
    name = names.get(sys.platform, "lib/libplait.so")
    # An editable install spreads the package over two folders.
    for folder in sys.modules["plait"].__path__:
        if (path := Path(folder, name)).exists():
            return str(path)
    raise ImportError(
        f"The plait package has no {name}. Install it with pip, or name a library that you have "
        "built in PLAIT_LIBRARY."
    )


def _load() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(_find())
    except OSError as error:
        raise ImportError(
            f"Cannot load plait's library: {error}. A wheel that pip compiled needs the system "
            "libraries that it was built with. Install those, or build one on this machine."
        ) from None
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


library = _load()
VERSION: str = library.plait_version().decode()


def check(status: int) -> int:
    """Raises what a negative status stands for. Call it on the thread that got the status."""
    if status >= 0:
        return status
    message = library.plait_error_message().decode(errors="replace")
    if status == _REQUEST_ERROR:
        raise RequestError(message, library.plait_error_field().decode(errors="replace"))
    raise {_USAGE_ERROR: UsageError, _ENGINE_FAILURE: EngineFailure}.get(status, Error)(message)


def take_string(pointer: c_void_p) -> bytes:
    """Frees a string that the library handed over, and leaves the pointer null."""
    text = ctypes.string_at(pointer)
    address, pointer.value = pointer.value, None
    library.plait_string_free(address)
    return text


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True, exclude_none=True)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's arrays and numbers.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"A value of type {type(value).__name__} cannot be written as JSON.")


def to_json(value: object) -> bytes:
    return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def set_log_level(level: Literal["debug", "info", "warning", "error", "off"]) -> None:
    """Chooses what reaches stderr, from all engines. At first it is "info"."""
    check(library.plait_set_log_level(level.encode()))
