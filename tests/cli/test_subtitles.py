"""Cues that follow the speech, the flags that shape them, skipped stretches, and live input."""

import json
import os
import pty
import select
import subprocess

import numpy as np
import pytest
import samebits
from project import BINARY, ROOT
from speech import RATE, babble, documents, gathered, write_wav
from speech_clips import SENTENCES, speak
from subtitle_accuracy import cues_of, edge_errors, join, spoken_part
from whisper_accuracy import words_of

PARAKEET = ROOT / "tests/compatibility/parakeet-q8_0.gguf"


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """Three sentences in a noisy room, the first after 12 s, and their times."""
    path = tmp_path_factory.mktemp("subtitles") / "talk.wav"
    parts = [spoken_part(speak(SENTENCES[index], path).path) for index in (1, 3, 7)]
    return path, join(parts, 0.001, path)


def test_cues_follow_the_speech_and_change_no_other_format(cli, whisper, talk):
    path, spans = talk
    (document,) = documents(cli, whisper, path, "-osrt", "-on", 10)
    srt = path.with_suffix(".wav.srt").read_text()
    cues = cues_of(srt)
    assert srt.startswith("11\n") and len(cues) == len(spans)
    assert np.abs(edge_errors(spans, [cue[:2] for cue in cues])).max() < 0.3
    assert [len(lines) for *_, lines in cues] == [2, 2, 2]
    assert " ".join(line for *_, lines in cues for line in lines) == document["text"]
    assert documents(cli, whisper, path) == [document]
    assert document["segments"][0]["start"] == pytest.approx(spans[0][0], abs=0.3)


def test_max_len_shapes_every_format(cli, whisper, talk):
    path, spans = talk
    cli("transcribe", "-m", whisper, path, "-ml", 16, "-sow", "--vad", "-ojf", "-osrt")
    document = json.loads(path.with_suffix(".wav.json").read_text())
    segments = [(each["start"], each["end"], [each["text"].strip()]) for each in document["segments"]]
    assert cues_of(path.with_suffix(".wav.srt").read_text()) == segments
    assert max(len(text) for *_, (text,) in segments) <= 16
    words = gathered(document, "words")
    assert " ".join(word["word"] for word in words) == document["text"]
    assert all(any(a - 0.3 < word["start"] <= word["end"] < b + 0.3 for a, b in spans) for word in words)


@pytest.mark.parametrize(
    ("flags", "length", "lines", "seconds"),
    [([], 42, 2, 7), (["-ml", 50, "--max-lines", 3, "--max-cue", 900], 50, 3, 0.9)],
)
def test_any_text_keeps_to_the_limits(cli, tmp_path, flags, length, lines, seconds):
    path = write_wav(tmp_path / "a.wav", babble(40))
    cues = cues_of(cli("transcribe", "-m", PARAKEET, path, "--format", "srt", *flags).stdout)
    times = [time for cue in cues for time in cue[:2]]
    assert len(cues) > 5 and times == sorted(times)
    for start, end, texts in cues:
        assert 0 < end - start <= seconds + 1e-6 and len(texts) <= lines and max(map(len, texts)) <= length


def test_parakeet_hears_no_steady_window_and_the_others_as_they_are(cli, tmp_path):
    """This model has random weights, and writes words for whatever it hears."""
    samples = 0.001 * np.random.default_rng(0).normal(size=70 * RATE)
    samples[40 * RATE : 43 * RATE] += babble(3)
    path = write_wav(tmp_path / "a.wav", samples)
    skipped, whole = (documents(cli, PARAKEET, path, *flags)[0]["segments"] for flags in ([], ["-nth", 1]))
    assert 29 < skipped[0]["start"] < 41 and 42 < skipped[-1]["end"] < 60
    assert [each["text"] for each in skipped] == [
        each["text"] for each in whole if 29.8 < each["start"] < 59.7
    ]
    assert whole[0]["start"] < 5 and whole[-1]["end"] > 65


def read_soon(descriptor):
    assert select.select([descriptor], [], [], 60)[0]
    return os.read(descriptor, 4096).decode()


@pytest.mark.parametrize("on_terminal", [False, True])
def test_a_pipe_shows_its_first_words_and_ends_with_the_text_of_the_file(cli, whisper, tmp_path, on_terminal):
    path = speak(SENTENCES[1], tmp_path / "a.wav").path
    data, (ours, theirs) = path.read_bytes(), pty.openpty() if on_terminal else os.pipe()
    command = [BINARY, "transcribe", "-m", whisper, "-l", "en", "-", *["--live"] * (not on_terminal)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=theirs) as process:
        process.stdin.write(data[: 3 * RATE])
        process.stdin.flush()
        shown = ""
        while "close" not in shown:
            shown += read_soon(ours)
        final = process.communicate(data[3 * RATE :])[0].decode()
    os.close(ours), os.close(theirs)
    assert "office" not in shown and final == cli("transcribe", "-m", whisper, "-l", "en", path).stdout
    assert words_of(final) == words_of(SENTENCES[1])


def test_python_listens():
    samples = babble(35)
    with samebits.load(PARAKEET, threads=1) as model:
        news = list(model.listen(np.array_split(samples, 70), max_length=30))
        assert [each for item in news for each in item.segments] == model.segments(samples, max_length=30)
        assert len(news) >= 30 and news[-1].partial == "" and news[-2].partial and not news[0].segments
        assert news[0].partial == "".join(each.text for each in model.segments(samples[:RATE]))
        with pytest.raises(samebits.ArgumentError, match="2 channels"):
            list(model.listen([samples[:9], np.zeros((9, 2))]))
