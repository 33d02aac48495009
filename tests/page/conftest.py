"""A browser and a server of tiny models. They last for a module, since Playwright holds asyncio's loop."""

import pytest
import serving
from browsing import chromium
from media_fixtures import clips, pipeline  # noqa: F401


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    return serving.write_random(tmp_path_factory.mktemp("page") / "random")


@pytest.fixture(scope="module")
def server(random_model):
    script = [
        b"<think>",
        b"Let me **think**.",
        b"</think>",
        b"Yes: ",
        b"<img src=x onerror=alert(1)>",
        b" `a`",
    ]
    actor = serving.write_actor(random_model.with_name("actor"), {"[cue]": script})
    cue = ["--chat-template-kwargs", '{"cue": "[cue]"}']
    with serving.Server("-m", actor, "-m", random_model, *cue) as started:
        yield started
