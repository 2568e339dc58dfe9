"""MLC-LLM's `mlc_llm.serve.embedding_engine`."""

import math
from collections.abc import Sequence
from typing import Any

from .._async_engine import AsyncEngine
from .._config import Location
from .._engine import Embeddings
from .._errors import UsageError
from ..types import CreateEmbeddingResponse

__all__ = ["AsyncEmbeddingEngine"]

Vectors = tuple[list[list[float]], int]
_TRUNCATE = {"truncate": True}


def _unit_vectors(reply: CreateEmbeddingResponse) -> Vectors:
    def normalized(vector: Sequence[float]) -> list[float]:
        length = math.hypot(*vector) or 1.0
        return [value / length for value in vector]

    return [normalized(item.embedding) for item in reply.data], reply.usage.prompt_tokens


class AsyncEmbeddingEngine(AsyncEngine):
    """Gives L2-normalized vectors, and cuts an input that is too long, as MLC does."""

    def __init__(
        self,
        model: Location,
        model_lib: Location | None = None,
        device: str = "auto",
        *,
        pooling_strategy: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, device, model_lib=model_lib, **options)
        facts = self.models()[0]
        self.pooling_strategy: str = facts["pooling"]
        self.model_type = "encoder" if facts["is_encoder"] else "decoder"
        if facts["pooling"] is None:
            self.close()
            raise UsageError(f"{model} generates text, and gives no embeddings.")
        if pooling_strategy not in (None, self.pooling_strategy):
            self.close()
            raise UsageError(
                f"pooling_strategy is {pooling_strategy!r}, but {model} pools by "
                f"{self.pooling_strategy!r}. Leave it out, or edit the model's pooling config."
            )

    def embed(self, inputs: Sequence[str]) -> Vectors:
        """Gives a vector for each input, and the number of tokens in all."""
        if not inputs:
            return [], 0
        return _unit_vectors(Embeddings(self._client).create(input=inputs, extra_body=_TRUNCATE))

    async def async_embed(self, inputs: Sequence[str]) -> Vectors:
        if not inputs:
            return [], 0
        return _unit_vectors(await self.embeddings.create(input=inputs, extra_body=_TRUNCATE))
