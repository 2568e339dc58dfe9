"""Runs large language models in this process, behind OpenAI's API or step by step."""

from . import types
from ._async_engine import AsyncEngine, AsyncStream
from ._config import DebugConfig, EngineConfig, GenerationConfig, ResponseFormat
from ._engine import Engine, Stream
from ._errors import EngineFailure, Error, RequestError, UsageError
from ._images import ImageData
from ._library import VERSION, set_log_level
from ._session import Tokenizer
from ._step_engine import StepEngine
from ._step_types import Request, RequestOutput, SampleOutput, TextData, TokenData

__version__ = VERSION

MLCEngine = Engine
AsyncMLCEngine = AsyncEngine
SyncMLCEngine = StepEngine

__all__ = [
    "AsyncEngine",
    "AsyncMLCEngine",
    "AsyncStream",
    "DebugConfig",
    "Engine",
    "EngineConfig",
    "EngineFailure",
    "Error",
    "GenerationConfig",
    "ImageData",
    "MLCEngine",
    "Request",
    "RequestError",
    "RequestOutput",
    "ResponseFormat",
    "SampleOutput",
    "StepEngine",
    "Stream",
    "SyncMLCEngine",
    "TextData",
    "TokenData",
    "Tokenizer",
    "UsageError",
    "set_log_level",
    "types",
]
