"""An agent's session stays cached through every public template."""

import pytest

from agent_session import replay
from harness import SHARED_DATA

TEMPLATES = sorted(SHARED_DATA.glob("*chat-templates/*.jinja"))


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.stem)
@pytest.mark.parametrize("model", ["llama", "qwen3_5"])
def test_each_turn_computes_only_its_new_tokens(model, template, tmp_path):
    replay(model, template, tmp_path)
