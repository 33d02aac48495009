"""Clips of 16 kHz speech with their texts, made with espeak-ng and sox, or taken from Debian's packages.

The recordings are LibriVox readings and other test data of CMU's pocketsphinx, and Asterisk's telephone
prompts (Allison Smith, CC BY-SA 3.0).
"""

import gzip
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

PACKAGES = ["pocketsphinx-testdata", "asterisk-core-sounds-en", "asterisk-core-sounds-en-wav"]
VOICES = ["en-us", "en-gb", "en-us+f3", "en-gb-x-rp+m3"]
SENTENCES = [
    "The weather will be cold and wet for the rest of the week.",
    "Please close the window before you leave the office.",
    "My brother bought a small house near the river last summer.",
    "Can you tell me the way to the railway station?",
    "The meeting has been moved to Thursday afternoon.",
    "We need more bread, some cheese and a bottle of milk.",
    "She opened the letter, read it twice, and put it in her pocket.",
    "The computer gives the same answer every time you ask the question.",
    "After dinner the children played in the garden until it was dark.",
    "Nobody knew where the old road through the forest ended.",
    "Thank you for your order. It will arrive tomorrow morning. Call us if there is any problem.",
    "The train was late again. Many people were waiting. Some of them decided to walk home instead.",
]


@dataclass
class Clip:
    path: Path
    text: str


def resample(sources: list[Path], path: Path) -> Path:
    """Joins the sources. There is no dither, which would differ from run to run."""
    subprocess.run(["sox", "-V1", "-D", *sources, "-r", "16000", "-b", "16", path], check=True)
    return path


def speak(text: str, path: Path, voice: str = VOICES[0], speed: int = 150) -> Clip:
    spoken = path.with_suffix(".espeak.wav")
    subprocess.run(["espeak-ng", "-v", voice, "-s", str(speed), "-w", spoken, text], check=True)
    resample([spoken], path)
    spoken.unlink()
    return Clip(path, text)


def synthetic_clips(folder: Path) -> list[Clip]:
    return [
        speak(text, folder / f"synthetic-{index}-{turn}.wav", VOICES[(index + turn) % 4], 150 - 20 * turn)
        for index, text in enumerate(SENTENCES)
        for turn in range(2)
    ]


def unpack_recordings(folder: Path) -> Path:
    root = folder / "packages"
    if not root.exists():
        subprocess.run(["apt-get", "-qq", "download", *PACKAGES], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, root], check=True)
    return root / "usr/share"


def readings(folder: Path) -> list[Clip]:
    source = unpack_recordings(folder) / "pocketsphinx/test/data/librivox"
    lines = re.findall(r"<s> (.*) </s> \((.*)\)", (source / "transcription").read_text())
    return [Clip(source / f"{name}.wav", text) for text, name in lines]


def prompts(folder: Path, count: int) -> list[Clip]:
    """Evenly spread over the longer ones. Digits are left out, as they can be written in two ways."""
    share = unpack_recordings(folder)
    script = gzip.decompress((share / "doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").read_bytes())
    lines = re.findall(r"^([\w-]+): ([A-Za-z ,.']{50,300})$", script.decode(errors="replace"), re.MULTILINE)
    sounds = share / "asterisk/sounds/en_US_f_Allison"
    chosen = (lines[index * len(lines) // count] for index in range(count))
    return [Clip(resample([sounds / f"{name}.wav"], folder / f"{name}.wav"), text) for name, text in chosen]
