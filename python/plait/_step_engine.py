"""An engine that runs only when it is told to."""

import itertools
import json
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast

from ._config import EngineConfig, GenerationConfig, Location, Mode
from ._errors import Error, RequestError
from ._images import ImageData
from ._library import library, take_string, to_json
from ._session import BaseEngine
from ._step_types import Data, Prompt, Request, RequestOutput, SampleOutput, TextData

Callback: TypeAlias = Callable[[list[RequestOutput]], object]


@dataclass
class _Unfinished:
    request_id: str
    n: int
    has_logprobs: bool
    is_generating: bool  # Its outputs are for generate() alone.
    ended_samples: set[int]

    def blank(self) -> RequestOutput:
        samples = [
            SampleOutput(delta_logprob_json_strs=[] if self.has_logprobs else None)
            for _ in range(self.n)
        ]
        return RequestOutput(self.request_id, samples)

    def cut_short(self, output: RequestOutput, reason: Literal["abort", "error"]) -> RequestOutput:
        for index in set(range(self.n)) - self.ended_samples:
            output.samples[index].finish_reason = reason
        return output

    def read(self, gained: dict[str, Any]) -> list[RequestOutput]:
        """Takes one output of plait_engine_step()."""
        output = self.blank()
        for part in gained["samples"]:
            sample = output.samples[part["index"]]
            sample.delta_text += part["text"]
            sample.delta_token_ids += part["tokens"]
            if part["logprobs"] and sample.delta_logprob_json_strs is not None:
                sample.delta_logprob_json_strs += map(json.dumps, part["logprobs"]["content"])
            if part["finish_reason"]:
                sample.finish_reason = part["finish_reason"]
                self.ended_samples.add(part["index"])
        if fault := gained["error"]:
            message, field = fault["message"], fault["field"]
            output.error = RequestError(message, field) if field else Error(message)
            self.cut_short(output, "error")
        if not gained["usage"]:
            return [output]
        last = self.blank()
        for sample in last.samples:
            sample.request_final_usage_json_str = json.dumps(gained["usage"])
        return [output, last]


def _body_for(config: GenerationConfig) -> dict[str, Any]:
    body = dict(config)
    body["stop"] = body.pop("stop_strs")
    body["model"] = body.pop("adapter")
    body["max_tokens"] = None if config.max_tokens == -1 else config.max_tokens
    if body.pop("top_logprobs") and not config.logprobs:
        raise RequestError("top_logprobs needs logprobs to be True.", "top_logprobs")
    body["logprobs"] = config.top_logprobs if config.logprobs else None
    return body


def _as_list(prompts: Prompt | Sequence[Prompt]) -> list[Prompt]:
    if isinstance(prompts, str | Data):
        return [prompts]
    if all(isinstance(item, str | Data) or hasattr(item, "__len__") for item in prompts):
        return list(cast(Sequence[Prompt], prompts))
    return [cast(Prompt, prompts)]  # These are the token ids of a single prompt.


class StepEngine(BaseEngine):
    """A model that its caller steps. One thread at a time may use it."""

    def __init__(
        self,
        model: Location,
        device: str = "auto",
        *,
        model_lib: Location | None = None,
        mode: Mode | None = None,
        engine_config: EngineConfig | None = None,
        enable_tracing: bool = False,
        request_stream_callback: Callback | None = None,
        **options: Any,
    ) -> None:
        """Takes `Engine`'s options. The callback gets the outputs of each step that has any."""
        super().__init__(
            model,
            device,
            model_lib=model_lib,
            mode=mode,
            engine_config=engine_config,
            enable_tracing=enable_tracing,
            **options,
        )
        self._handle = self._session.handle
        self._callback = request_stream_callback
        self._numbers = itertools.count()
        self._unfinished: dict[int, _Unfinished] = {}
        self._number_of: dict[str, int] = {}
        self._undelivered: list[RequestOutput] = []
        # Ctrl-C during a step takes effect as the library returns. Its outputs then wait here.
        self._unread = c_void_p()

    def set_request_stream_callback(self, callback: Callback | None) -> None:
        self._callback = callback

    def create_request(
        self, request_id: str, inputs: Prompt, generation_config: GenerationConfig | None = None
    ) -> Request:
        return Request(request_id, inputs, generation_config)

    def add_request(self, request: Request) -> None:
        """Checks the request at once, and queues it for the next step."""
        if request.request_id in self._number_of:
            raise RequestError(
                f"The request id {request.request_id!r} is still in use. Choose another.",
                "request_id",
            )
        number = next(self._numbers)
        self._add(number, request, is_generating=False)
        self._number_of[request.request_id] = number

    def abort_request(self, request_id: str) -> None:
        """The next step ends its samples with "abort". Unknown and finished ids are ignored."""
        if (number := self._number_of.pop(request_id, None)) is not None:
            aborted = self._drop(number)
            self._undelivered.append(aborted.cut_short(aborted.blank(), "abort"))

    def has_work(self) -> bool:
        """Whether more outputs are to come."""
        return bool(self._unfinished or self._undelivered)

    def step(self) -> list[RequestOutput]:
        """Runs the model once. Gives the outputs, if there are any, to the callback too."""
        self._step()
        return self._deliver()

    def generate(
        self,
        prompts: Prompt | Sequence[Prompt],
        generation_config: GenerationConfig | Sequence[GenerationConfig] | None = None,
    ) -> tuple[list[list[str]], list[list[list[str]] | None]]:
        """Runs the prompts in one batch, with one config for all or one for each.

        Gives `texts[prompt][sample]`, and `logprobs[prompt][sample][token]` as JSON strings, with
        None for a prompt that asked for none. The callback hears only of other requests.
        """
        listed = _as_list(prompts)
        configs = generation_config or GenerationConfig()
        if isinstance(configs, GenerationConfig):
            configs = [configs] * len(listed)
        if len(configs) != len(listed):
            raise RequestError(f"There are {len(listed)} prompts, but {len(configs)} configs.")

        numbers = [next(self._numbers) for _ in listed]
        try:
            for index, number in enumerate(numbers):
                request = Request(str(index), listed[index], configs[index])
                self._add(number, request, is_generating=True)
            texts = [[""] * config.n for config in configs]
            logprobs: list[list[list[str]]] = [[[] for _ in range(c.n)] for c in configs]
            while not self._unfinished.keys().isdisjoint(numbers):
                for output in self._step():
                    if output.error:
                        raise output.error
                    prompt = int(output.request_id)
                    for index, sample in enumerate(output.samples):
                        texts[prompt][index] += sample.delta_text
                        logprobs[prompt][index] += sample.delta_logprob_json_strs or []
                if self._callback:
                    self._deliver()
        finally:
            for number in self._unfinished.keys() & numbers:
                self._drop(number)
        return texts, [
            entries if config.logprobs else None
            for entries, config in zip(logprobs, configs, strict=True)
        ]

    def metrics(self) -> dict[str, int]:
        """Requests, pages and tokens, as in the server's /metrics."""
        return self._session.metrics()

    def reset(self) -> None:
        """Drops all requests, forgets cached prefixes, and starts the totals again."""
        for number in list(self._unfinished):
            self._drop(number)
        self._number_of.clear()
        self._undelivered.clear()
        self._step()  # It frees their pages.
        self._session.reset()

    def _add(self, number: int, request: Request, is_generating: bool) -> None:
        config = request.generation_config
        tokens: list[int] = []
        images = []
        for index, part in enumerate(request.inputs):
            if isinstance(part, TextData):
                tokens += self.tokenizer.encode(part.text, add_special_tokens=index == 0)
            elif isinstance(part, ImageData):
                if index == 0:
                    tokens += self.tokenizer.encode("", add_special_tokens=True)
                images.append({"url": part.url, "offset": len(tokens)})
            else:
                tokens.extend(part.token_ids)
        prompt: dict[str, Any] = {"prompt": tokens}
        if images:
            prompt = {"prompt": tokens or "", "add_special_tokens": False, "prompt_images": images}
        body = to_json(self._session.salted(_body_for(config)) | prompt)
        self._unfinished[number] = _Unfinished(
            request.request_id, config.n, config.logprobs, is_generating, set()
        )
        try:
            self._handle.check(library.plait_engine_add_request(self._handle.pointer, number, body))
        except BaseException:
            self._drop(number)
            raise

    def _drop(self, number: int) -> _Unfinished:
        # This fails only once the engine is closed, and then the request is gone anyway.
        library.plait_engine_abort_request(self._handle.pointer, number)
        return self._unfinished.pop(number)

    def _step(self) -> list[RequestOutput]:
        """Gives the outputs that are for generate(), and keeps the others for delivery."""
        if not self._unread:
            self._handle.check(library.plait_engine_step(self._handle.pointer, self._unread))
        generated: list[RequestOutput] = []
        for gained in json.loads(take_string(self._unread)) if self._unread else []:
            if (request := self._unfinished.get(gained["id"])) is None:
                continue
            (generated if request.is_generating else self._undelivered).extend(request.read(gained))
            if gained["usage"]:
                del self._unfinished[gained["id"]]
                if not request.is_generating:
                    del self._number_of[request.request_id]
        return generated

    def _deliver(self) -> list[RequestOutput]:
        outputs, self._undelivered = self._undelivered, []
        if outputs and self._callback:
            self._callback(outputs)
        return outputs
