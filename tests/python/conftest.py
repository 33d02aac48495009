"""Models loaded through the Python package."""

import pytest
import samebits
from chat_models import write_model
from hub_fixtures import cache, hub  # noqa: F401
from media_fixtures import clips, pipeline, random_whisper  # noqa: F401

# ruff: noqa: F811


@pytest.fixture(scope="module")
def listener(random_whisper):
    with samebits.load(random_whisper, threads=1, batch_windows=2) as model:
        yield model


@pytest.fixture(scope="module")
def painter(pipeline):
    with samebits.load(pipeline, threads=1) as model:
        yield model


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("python") / "model.gguf")


@pytest.fixture(scope="module")
def model(path):
    with samebits.load(path, threads=1) as loaded:
        yield loaded
