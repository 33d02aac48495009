"""Speech that is unusual in phase, level or language, and sound without a voice."""

import json

import numpy as np
import pytest
import samebits
from project import ROOT
from real_models import download
from speech import RATE, babble, documents, heard, write_wav
from speech_clips import speak
from whisper_accuracy import words_of

SENTENCE = "Please close the window before you leave the office."
GERMAN = "Guten Morgen. Ich habe heute keine Zeit, weil ich arbeiten muss. Das Wetter ist sehr gut."


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    path = tmp_path_factory.mktemp("hearing") / "a.wav"
    return lambda text=SENTENCE, voice="en-us": heard(speak(text, path, voice).path).astype(float)


@pytest.fixture
def mixed(tmp_path):
    return lambda *channels: heard(write_wav(tmp_path / "channels.wav", np.stack(channels, axis=1)))


def hiss(count, level, seed=0):
    return level * np.random.default_rng(seed).normal(size=count)


def silence(seconds):
    return np.zeros(round(seconds * RATE))


def tune(seconds):
    t = np.arange(seconds * RATE) / RATE
    pitch = 220 * 2 ** (np.floor(2 * t) * 5 % 12 / 12)
    return 0.3 * np.exp(-4 * (t % 0.5)) * np.sin(2 * np.pi * pitch * t) + 0.1 * np.sin(2 * np.pi * 110 * t)


def likeness(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


def test_channels_that_cancel_are_heard(mixed, said):
    x = 0.8 * said()
    noises = [hiss(len(x), 0.003, seed) for seed in range(4)]
    assert likeness(mixed(x, -x), x) > 0.9999
    assert likeness(mixed(x + noises[0] + 0.1, -0.9 * x + noises[0] - 0.1), x) > 0.9
    assert likeness(mixed(noises[0], x + noises[1], noises[2] - x, noises[3]), x) > 0.99
    later = mixed(np.concatenate([x, x]), np.concatenate([x, -x]))
    assert min(likeness(half, x) for half in np.split(later, 2)) > 0.99


def test_one_channel_of_many_is_not_drowned_by_the_others(mixed, said):
    x = 0.8 * said()
    channels = [hiss(len(x), 0.004, seed) + x * (seed == 17) for seed in range(64)]
    assert likeness(mixed(*channels), x) > 0.98


def test_ordinary_channels_stay_averaged(mixed, said):
    x = np.round(said() * 16384) / 32768
    other = np.roll(x, RATE)
    for channels in (x, x), (x, 0 * x), (x, other), (x, np.roll(x, 3)), (0 * x, 0 * x, x, 0 * x):
        assert np.array_equal(mixed(*channels), np.mean(channels, axis=0))


def test_only_a_faint_sound_that_rises_and_falls_is_made_louder(mixed):
    for samples in babble(2), babble(2) / 30, hiss(2 * RATE, 0.0002):
        assert np.array_equal(mixed(samples) * 32768, np.round(samples * 32768))
    assert 0.03 < mixed(babble(2) / 1000).std() < 0.2


def test_samples_of_any_scale_give_the_words(whisper, said):
    x = said()
    clicked = np.concatenate([[0.9], x * 1e-5])
    sources = [x * 32768, x * 2.0**31, x * 127 + 128, x * 1e-6 + 1e-4, clicked, np.append(x, 1e9)]
    with samebits.load(whisper, threads=1) as model:
        texts = model.transcribe(sources, language="en")
    assert [words_of(text) for text in texts] == [words_of(SENTENCE)] * len(sources)


def test_parakeet_hears_every_scale_alike():
    """Powers of two are undone exactly."""
    x = babble(3)
    with samebits.load(ROOT / "tests/compatibility/parakeet-q8_0.gguf", threads=1) as model:
        sources = [x * 2.0**15, x * 2.0**31, x * 2.0**-20, np.stack([x, -x], axis=1) * 2.0**15]
        first, *others = map(json.loads, model.transcribe(sources, format="json"))
    assert first["text"] and others == [first] * 3


def test_cues_leave_out_long_silences(cli, whisper, said, tmp_path):
    x, y = said(), said("Thank you very much for your help.")
    path = write_wav(tmp_path / "a.wav", np.concatenate([silence(6), x, silence(9), y, silence(5)]))
    (result,) = documents(cli, whisper, path)
    ends = np.cumsum([6, len(x) / RATE, 9, len(y) / RATE])
    times = [segment[end] for segment in result["segments"] for end in ("start", "end")]
    assert times == pytest.approx(list(ends), abs=1)


def in_windows(*parts):
    """Each part comes early in a window of its own."""
    return np.concatenate([np.pad(part, (RATE // 2, 59 * RATE // 2 - len(part))) for part in parts])


def test_a_few_words_take_the_language_of_the_recording(cli, whisper, said, tmp_path):
    word, german = said("Danke.", "de"), said(GERMAN, "de")
    english = said(f"{SENTENCE} Thank you very much for your help.")
    path = write_wav(tmp_path / "a.wav", in_windows(word, german, word, english))
    (result,) = documents(cli, whisper, "-nf", "-b", 4, path)
    windows = {(round(segment["start"] // 29.5), segment["language"]) for segment in result["segments"]}
    assert windows == {(0, "de"), (1, "de"), (2, "de"), (3, "en")} and result["language"] == "de"
    assert documents(cli, whisper, "-nf", "-b", 1, path) == [result]


def test_sound_without_a_voice_gives_no_text(cli, whisper, tmp_path):
    t = np.arange(12 * RATE) / RATE
    sounds = {
        "tune": tune(25),
        "sweep": 0.3 * np.sin(2 * np.pi * (100 + 60 * t) * t),
        "waves": hiss(len(t), 0.05) * (1.1 + np.sin(t)),
    }
    paths = [write_wav(tmp_path / f"{name}.wav", samples) for name, samples in sounds.items()]
    assert [result["text"] for result in documents(cli, whisper, *paths)] == [""] * len(paths)
    assert documents(cli, whisper, "-l", "de", "--prompt", "Guten Tag", paths[0])[0]["text"] == ""
    assert "music" in documents(cli, whisper, "--keep-non-speech", paths[0])[0]["text"].lower()


def test_a_model_for_english_alone_tells_a_tune_from_speech(cli, said, tmp_path):
    """Its vocabulary spells the song sign in two tokens, and it has no language to go by."""
    sounds = [tune(25), np.concatenate([0.5 * tune(20), said()])]
    paths = [write_wav(tmp_path / f"{i}.wav", samples) for i, samples in enumerate(sounds)]
    music, speech = documents(cli, download("openai/whisper-tiny.en"), *paths)
    assert music["text"] == "" and "the window" in speech["text"]


def test_speech_over_and_after_a_tune_keeps_its_bits(cli, whisper, said, tmp_path):
    x = 0.8 * said()
    sounds = [x + 0.3 * tune(9)[: len(x)], np.concatenate([0.5 * tune(20), x])]
    paths = [write_wav(tmp_path / f"{i}.wav", samples) for i, samples in enumerate(sounds)]
    results = documents(cli, whisper, *paths)
    assert all("the window" in result["text"] for result in results)
    assert documents(cli, whisper, "-nth", 1, *paths) == results
