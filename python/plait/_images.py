"""Images as a program has them, turned into data URLs."""

import base64
import io
import os
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from typing_extensions import Self

_TIMEOUT_SECONDS = 30
_PNG_MODES = {"1", "L", "LA", "I;16", "P", "RGB", "RGBA"}


def _bytes_of(image: Any) -> bytes | None:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, os.PathLike):
        return Path(image).read_bytes()
    if not hasattr(image, "getexif"):  # Pillow's images have this, and need not be imported.
        return None
    file = io.BytesIO()
    savable = image if image.mode in _PNG_MODES else image.convert("RGB")
    savable.save(file, "PNG", compress_level=1, exif=image.getexif())
    return file.getvalue()


def _url_of(image: Any) -> Any:
    """A string stays as it is, for the library to judge: it may have come from anybody."""
    if isinstance(image, ImageData):
        return image.url
    data = _bytes_of(image)
    return image if data is None else "data:;base64," + base64.b64encode(data).decode()


@dataclass(frozen=True, init=False)
class ImageData:
    """An image in a prompt that goes through no chat template."""

    url: str = field(repr=False)

    def __init__(self, image: Any) -> None:
        """Takes a file's bytes, a `Path`, a Pillow image or a data URL."""
        url = _url_of(image)
        if not isinstance(url, str):
            kind = type(image).__name__
            raise TypeError(f"ImageData takes bytes, a Path or a Pillow image, not {kind}.")
        object.__setattr__(self, "url", url)

    @classmethod
    def from_url(cls, url: str, config: object = None) -> Self:
        """Downloads any http or https URL, or takes a data URL. `config` is MLC's, and unused."""
        if not url.lower().startswith(("http://", "https://")):
            return cls(url)
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply:
            return cls(reply.read())


def _plain_part(part: Any) -> Any:
    if isinstance(part, Mapping):
        if "image_url" not in part:
            return part
        given = part["image_url"]
        image = dict(given) if isinstance(given, Mapping) else {"url": given}
        if "url" in image:
            image["url"] = _url_of(image["url"])
        return {**part, "image_url": image}
    url = _url_of(part)
    return part if url is part else {"type": "image_url", "image_url": {"url": url}}


def with_data_urls(message: Any) -> Any:
    """An image may be the `url` of a part, or a part itself."""
    if not isinstance(message, Mapping) or not isinstance(message.get("content"), list | tuple):
        return message
    return {**message, "content": [_plain_part(part) for part in message["content"]]}
