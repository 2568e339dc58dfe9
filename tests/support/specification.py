"""Checks values against OpenAI's own description of its API."""

import functools

import jsonschema
import pytest
import yaml

from harness import SHARED_DATA


def _with_nullable_as_json_schema(node):
    """The specification mixes OpenAPI 3.0's `nullable` into 3.1."""
    if isinstance(node, list):
        return [_with_nullable_as_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {key: _with_nullable_as_json_schema(value) for key, value in node.items()}
    return {"anyOf": [schema, {"type": "null"}]} if node.get("nullable") is True else schema


@functools.cache
def document():
    path = SHARED_DATA / "openapi" / "openapi.yaml"
    if not path.exists():
        pytest.skip(f"needs the public test file {path}")
    return yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@functools.cache
def components():
    return _with_nullable_as_json_schema(document()["components"])


def validate(name, value):
    schema = {"$ref": f"#/components/schemas/{name}", "components": components()}
    jsonschema.Draft202012Validator(schema).validate(value)
