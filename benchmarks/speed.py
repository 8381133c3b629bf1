"""Run each benchmark in its own process: python benchmarks/speed.py [NAME...]

It needs the `test` extra, and an otherwise idle machine. The tables are Markdown.
"""

import subprocess
import sys
from pathlib import Path

NAMES = "interfaces", "optimisers", "coco", "sizes", "start_up", "runner", "report", "scaling"

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
