"""Takes the README's picture of the chat page, in a conversation with a real model.

PYTHONPATH=tests/support .venv/bin/python tests/page/screenshot.py docs/guide/page.png
"""

import sys

from browsing import chromium, configure, say, visit
from serving import Server

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Write a Python function that tells whether a number is even. Keep it short."
WINDOW = {"viewport": {"width": 560, "height": 490}, "device_scale_factor": 1.5}

if __name__ == "__main__":
    with Server("-m", MODEL) as server, chromium() as browser, visit(browser, server.port, **WINDOW) as page:
        configure(page, seed=1, temperature=0)
        say(page, QUESTION)
        page.mouse.move(0, 0)
        page.screenshot(path=sys.argv[1])
