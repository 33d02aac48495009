"""Rewrites the golden hashes with what the scalar back end of a fresh build gives.

Usage: python3 scripts/refresh_golden.py [BINARY], and then build again.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def main() -> None:
    binary = sys.argv[1] if len(sys.argv) > 1 else ROOT / "build/samebits"
    command = [binary, "devices", "--check", "--device", "scalar", "--filter", "golden"]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    changes = re.findall(r"golden (\S+) (\w+)\W+the hash is (0x\w+)", run.stdout)
    if run.returncode and not changes:
        sys.exit(run.stdout)
    for path in ROOT.glob("src/check/golden*.c"):
        table = path.read_text()
        for shape, kind, new_hash in changes:
            table = re.sub(rf'(?<="{shape}", "{kind}", )0x[0-9a-f]+', new_hash, table)
        path.write_text(table)
    print(f"{len(changes)} hashes changed in src/check")


if __name__ == "__main__":
    main()
