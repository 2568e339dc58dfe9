"""The names of MLC-LLM's `mlc_llm.serve.data`."""

from .._images import ImageData
from .._step_types import Data, RequestOutput, SampleOutput, TextData, TokenData

RequestStreamOutput = RequestOutput
SingleRequestStreamOutput = SampleOutput

__all__ = [
    "Data",
    "ImageData",
    "RequestStreamOutput",
    "SingleRequestStreamOutput",
    "TextData",
    "TokenData",
]
