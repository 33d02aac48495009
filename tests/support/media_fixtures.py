"""Speech models, recordings and an image pipeline, with options that keep their jobs short."""

import pytest
import speech_clips
from pipelines import write_pipeline
from whisper_models import write_folder

SHORT = {"no_fallback": True, "no_speech_threshold": 1, "max_tokens": 8}
SMALL = {"width": 48, "height": 32, "steps": 2}


@pytest.fixture(scope="session")
def random_whisper(whisper, tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("whisper"), whisper, "multilingual")


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return [speech_clips.speak(speech_clips.SENTENCES[i], folder / f"{i}.wav").path for i in range(3)]


@pytest.fixture(scope="session")
def pipeline(tmp_path_factory):
    return write_pipeline(tmp_path_factory.mktemp("pipeline"))
