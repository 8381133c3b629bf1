import os
import subprocess
import sys
from pathlib import Path

import pins

GENERIC_PROCESSOR = {
    "NUMBA_CPU_NAME": "generic",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2,-FMA4",
}


def test_instances_and_seeded_runs_match_the_pins():
    assert list(pins.find_differences()) == []
    assert sum(path.stat().st_size for path in pins.PINNED_DIRECTORY.iterdir()) < 2e6


def test_pins_match_when_compiled_for_a_generic_processor():
    lshade_tests = Path(__file__).with_name("optimisers") / "test_lshade.py"
    arguments = ["-q", "-p", "no:cacheprovider", "-k", "pins and not generic_processor"]
    process = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments, __file__, lshade_tests],
        env=os.environ | GENERIC_PROCESSOR,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stdout
    assert "2 passed" in process.stdout
