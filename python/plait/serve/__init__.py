"""The names of MLC-LLM's `mlc_llm.serve`."""

from .. import AsyncMLCEngine, EngineConfig, GenerationConfig, MLCEngine, Request
from . import data
from .data import Data, ImageData, RequestStreamOutput, TextData, TokenData
from .embedding_engine import AsyncEmbeddingEngine
from .server import PopenServer

__all__ = [
    "AsyncEmbeddingEngine",
    "AsyncMLCEngine",
    "Data",
    "EngineConfig",
    "GenerationConfig",
    "ImageData",
    "MLCEngine",
    "PopenServer",
    "Request",
    "RequestStreamOutput",
    "TextData",
    "TokenData",
    "data",
]
