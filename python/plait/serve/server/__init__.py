"""The names of MLC-LLM's `mlc_llm.serve.server`."""

from .popen_server import PopenServer

__all__ = ["PopenServer"]
