"""The transcribe command: kinds of audio, damaged files, pipes, long recordings and output formats."""

import html
import json
import re
import select
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from peak_memory import peak_of
from project import BINARY
from speech import RATE, babble, documents, ffmpeg, gathered, heard, parakeets, sox, write_wav
from speech_clips import speak
from whisper_accuracy import words_of

SENTENCE, REPLY = "Thank you very much for your help.", "Please close the window before you leave the office."
SOX_KINDS = {"8k.wav": "-r 8000", "8-bit.wav": "-r 44100 -b 8", "extensible.wav": "-r 48000 -b 24 -c 2"}
SOX_KINDS |= {"32-bit.wav": "-r 44100 -b 32", "float.wav": "-r 48000 -e float", "a.flac": "-r 44100"}
JOINER = "\u2060"
LOSSY = ["ogg", "opus", "mp3", "m4a", "webm"]


@pytest.fixture
def model(tmp_path_factory):
    return parakeets(tmp_path_factory.getbasetemp())[0] / "tdt"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One sentence, in files of many kinds."""
    folder = tmp_path_factory.mktemp("kinds")
    source = speak(SENTENCE, folder / "a.wav").path
    for name, flags in (SOX_KINDS | {"a.aiff": ""}).items():
        sox(source, *flags.split(), folder / name, "vol", 0.9)
    ffmpeg("-i", source, *(folder / f"a.{ending}" for ending in LOSSY))
    return folder


def test_every_kind_of_file_gives_the_same_words(cli, whisper, files):
    assert (files / "extensible.wav").read_bytes()[20:22] == b"\xfe\xff"
    piped = ffmpeg("-i", files / "a.wav", "-f", "wav", "-")
    assert piped[4:8] == b"\xff" * 4
    paths = [files / name for name in [*SOX_KINDS, "a.ogg", "a.mp3", "a.m4a"]]
    results = documents(cli, whisper, "-l", "en", *paths, "-", input=piped)
    assert [words_of(result["text"]) for result in results] == [words_of(SENTENCE)] * (len(paths) + 1)


def test_a_stereo_call_gives_both_speakers(cli, whisper, files, tmp_path):
    left, right = heard(files / "a.wav"), heard(speak(REPLY, tmp_path / "right.wav").path)
    call = np.stack([np.pad(left, (0, len(right))), np.pad(right, (len(left), 0))], axis=1)
    (result,) = documents(cli, whisper, write_wav(tmp_path / "call.wav", call))
    assert words_of(result["text"]) == words_of(f"{SENTENCE} {REPLY}")


@pytest.mark.parametrize("samples", [0, 1, 5 * RATE, 70 * RATE])
def test_silence_and_no_samples_give_empty_text(cli, whisper, model, tmp_path, samples):
    path = write_wav(tmp_path / "silence.wav", np.zeros(samples))
    for family in whisper, model:
        done = cli("transcribe", "-m", family, path)
        assert (done.stdout, done.stderr) == ("", "")
    (result,) = documents(cli, model, path)
    assert (result["text"], result["segments"], result["duration"]) == ("", [], samples // 16 / 1000)
    assert cli("transcribe", "-m", model, "--format", "vtt", path).stdout == "WEBVTT\n\n"


@pytest.mark.parametrize("ending", ["wav", "flac", "aiff", *LOSSY])
def test_a_pipe_gives_the_bits_of_the_file(cli, model, files, ending):
    path = files / f"a.{ending}"
    results = documents(cli, model, path, "-", input=path.read_bytes())
    assert results[0]["text"] and results[0] == results[1]


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "ogg", "aiff", "au", "adts", "wav -c:a pcm_mulaw"])
def test_a_stream_that_does_not_know_its_length_is_read_whole_without_a_warning(cli, model, files, kind):
    (result,) = documents(cli, model, "-", input=ffmpeg("-i", files / "a.wav", "-f", *kind.split(), "-"))
    assert 0 <= result["duration"] + 0.001 - len(heard(files / "a.wav")) / RATE < 0.2


@pytest.mark.parametrize("ending", ["wav", "flac", "aiff", *LOSSY])
@pytest.mark.parametrize("kept", [30, 0.8])
def test_a_file_that_is_cut_short_says_so(cli, model, files, tmp_path, ending, kept):
    data, path = (files / f"a.{ending}").read_bytes(), tmp_path / f"cut.{ending}"
    path.write_bytes(data[: int(kept * len(data)) if kept < 1 else kept])
    readable = kept < 1 and ending != "m4a"  # its index comes last
    done = cli("transcribe", "-m", model, path, status=0 if readable else 1)
    (line,) = done.stderr.splitlines()
    assert str(path) in line and "cut short" in line
    assert ("warning" in line, bool(done.stdout)) == (readable, readable)


@pytest.mark.parametrize("kind", ["mp3 -write_xing 0", "wav -c:a libmp3lame"])
def test_mp3_of_varying_bit_rate_without_a_length_is_read_whole(tmp_path, kind):
    source = write_wav(tmp_path / "a.wav", np.concatenate([babble(1), np.zeros(9 * RATE)]))
    ffmpeg("-i", source, "-q:a", 2, "-f", *kind.split(), tmp_path / "a.mp3")
    assert 10 <= len(heard(tmp_path / "a.mp3")) / RATE < 10.2


@pytest.mark.parametrize("ending", ["mp3", "ogg"])
def test_joined_files_are_read_whole(files, tmp_path, ending):
    first, second = files / f"a.{ending}", tmp_path / f"second.{ending}"
    ffmpeg("-i", files / "a.wav", second)
    assert len(heard("/dev/stdin", input=first.read_bytes() + second.read_bytes())) >= 1.99 * len(
        heard(first)
    )


def test_joined_wav_files_of_two_formats_are_an_error(fails, model, files):
    joined = (files / "a.wav").read_bytes() + (files / "8k.wav").read_bytes()
    assert "goes on with a file of another format" in fails("transcribe", "-m", model, "-", input=joined)


def test_files_that_are_not_audio_are_named_and_the_others_are_transcribed(cli, model, files, tmp_path):
    good = files / "a.wav"
    data = good.read_bytes()
    bad = {
        "page.mp3": (b"<!DOCTYPE html><title>Not found</title>" * 50, "not audio"),
        "noise.wav": (np.random.default_rng(0).bytes(50000), "not audio"),
        "empty.wav": (b"", "is empty"),
        "no-rate.wav": (data[:24] + bytes(4) + data[28:], "sample rate of 0"),
        "no-channels.wav": (data[:22] + bytes(2) + data[24:], "0 channels"),
        "missing.wav": (None, "No such file"),
        ".": (None, "Is a directory"),
    }
    for name, (contents, _) in bad.items():
        if contents is not None:
            (tmp_path / name).write_bytes(contents)
    paths = [path for name in bad for path in (tmp_path / name, good)]
    done = cli("transcribe", "-m", model, *paths, status=1)
    assert done.stdout == cli("transcribe", "-m", model, good).stdout * len(bad) != ""
    *lines, summary = done.stderr.splitlines()
    for line, (name, (_, words)) in zip(lines, bad.items(), strict=True):
        assert str(tmp_path / name) in line and words in line
    assert "7 of 14 files" in summary


@pytest.mark.parametrize("program", ["", "none", "/no/such/ffmpeg"])
def test_a_format_that_needs_ffmpeg_says_so(fails, model, files, program):
    assert "needs the ffmpeg program" in fails(
        "transcribe", "-m", model, "--ffmpeg", program, files / "a.m4a"
    )


def test_a_nan_ends_the_transcript_with_an_error_and_no_output_file(cli, model, files, tmp_path):
    data = (files / "float.wav").read_bytes()
    flags = ["-m", model, "-", "-o", tmp_path / "out.txt"]
    done = cli("transcribe", *flags, input=data[:-4] + struct.pack("<f", np.nan), status=1)
    assert done.stdout and "NaN" in done.stderr and not list(tmp_path.iterdir())


def test_long_audio_is_cut_at_pauses_into_independent_windows(cli, model, tmp_path):
    samples = babble(70)
    for pause in 10, 23, 49.5:
        samples[int(pause * RATE) :][: RATE * 3 // 10] = 0
    path, cuts = write_wav(tmp_path / "long.wav", samples), [23.15, 49.65]
    parts = np.split(samples, [round(cut * RATE) for cut in cuts])
    windows = documents(cli, model, *(write_wav(tmp_path / f"{i}.wav", part) for i, part in enumerate(parts)))
    (whole,) = documents(cli, model, path)
    assert documents(cli, model, "-b", 1, path) == [whole]
    expected = [
        (round(start + segment["start"], 3), segment["tokens"], segment["encoder_hash"])
        for start, window in zip([0, *cuts], windows, strict=True)
        for segment in window["segments"]
    ]
    assert [(item["start"], item["tokens"], item["encoder_hash"]) for item in whole["segments"]] == expected
    (middle,) = documents(cli, model, "--offset-t", 23150, "--duration", 26500, path)
    assert gathered(middle, "words") == [
        w for w in gathered(whole, "words") if cuts[0] <= w["start"] < cuts[1]
    ]


def test_memory_does_not_grow_with_the_length(model, tmp_path):
    minutes = babble(120)
    short, long = (write_wav(tmp_path / f"{times}.wav", np.tile(minutes, times)) for times in (1, 10))
    growth = peak_of("transcribe", "-m", model, "-t", 1, long) - peak_of(
        "transcribe", "-m", model, "-t", 1, short
    )
    assert growth < long.stat().st_size / 4


def test_text_comes_while_the_pipe_is_open_and_an_interrupt_leaves_no_file(model, tmp_path):
    data = write_wav(tmp_path / "in.wav", babble(60)).read_bytes()
    command = [BINARY, "transcribe", "-m", model, "-", "-o", tmp_path / "out.txt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(data[: 2 * 40 * RATE])
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 30)[0] and process.stdout.readline().strip()
        process.send_signal(signal.SIGINT)
        process.stdout.read()
    assert process.returncode != 0 and [path.name for path in tmp_path.iterdir()] == ["in.wav"]


def test_all_formats_hold_the_same_segments(cli, model, tmp_path):
    path = write_wav(tmp_path / 'a "b".wav', np.concatenate([np.zeros(65 * RATE), babble(25, 2)]))
    flags = ["-otxt", "-oj", "-osrt", "-ovtt", "--format", "srt", "-ml", 60]
    printed = cli("transcribe", "-m", model, path, *flags).stdout
    saved = {kind: path.with_suffix(f".wav.{kind}") for kind in ("txt", "json", "srt", "vtt")}
    document = json.loads(saved["json"].read_bytes())
    segments = document["segments"]
    texts = [segment["text"].strip() for segment in segments]
    assert document["file"] == str(path) and [item["id"] for item in segments] == list(range(len(texts)))
    assert len(texts) >= 3 and re.search("[<&]", document["text"])
    assert saved["txt"].read_bytes().decode().splitlines() == texts
    assert saved["srt"].read_bytes().decode() == printed
    for kind in "srt", "vtt":
        command = ["ffprobe", "-v", "error", "-of", "json", "-show_packets", saved[kind]]
        cues = json.loads(subprocess.check_output(command))["packets"]
        times = [(cue["pts"] / 1000, (cue["pts"] + cue["duration"]) / 1000) for cue in cues]
        assert times == [(segment["start"], segment["end"]) for segment in segments]
    assert ffmpeg("-i", saved["vtt"], "-f", "srt", "-").decode().replace("\r", "") == printed.replace(
        JOINER, ""
    )


def test_text_is_never_markup_in_subtitles(cli, model, tmp_path):
    """Every token of the model is respelled."""
    text = r"<b>x</b>-->{\an8}&amp;\N<font/color=red>R&D"
    folder = Path(shutil.copytree(model, tmp_path / "model"))
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    tokenizer["model"]["vocab"] = {f"▁{text}{index}": index for index in vocabulary.values()}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    path = write_wav(tmp_path / "a.wav", babble(1))
    lines = cli("transcribe", "-m", folder, path, "-osrt", "-ovtt", "-ml", 200).stdout.splitlines()
    assert text in lines[0]
    srt, vtt = (path.with_suffix(f".wav.{kind}") for kind in ("srt", "vtt"))
    assert srt.read_text().count("-->") == vtt.read_text().count("-->") == len(lines)
    assert html.unescape(vtt.read_text().splitlines()[3]) == lines[0]
    assert html.unescape(srt.read_text().splitlines()[2]).replace(JOINER, "") == lines[0]
    shown = ffmpeg("-i", srt, "-f", "ass", "-").decode().split(",0,0,0,,")[1].splitlines()[0]
    assert shown.replace(JOINER, "") == lines[0] and "{\\" not in shown and "\\N" not in shown


@pytest.mark.parametrize(
    "flags, words",
    [
        ([], "name an audio file"),
        (["-", "-"], "only once"),
        (["a.wav", "b.wav", "-o", "out"], "one audio file"),
        (["-", "-osrt"], "with -o"),
        (["a.wav", "--format", "doc"], "--format"),
    ],
)
def test_usage_errors(fails, model, flags, words):
    assert words in fails("transcribe", "-m", model, *flags, status=2)
