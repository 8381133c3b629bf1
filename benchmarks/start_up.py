"""New processes: the import, the help text, the first value and a short experiment.

The difference between an empty and a warm kernel cache is the time spent compiling.
"""

import os
import subprocess
import sys
import tempfile
import time

from timing import format_duration, print_header, print_row

FIRST_VALUE = ["-c", "import btb_suite as btb; btb.landscape('F3')([0.0] * 30)"]
PEER_FIRST_VALUE = ["-c", "import ioh; ioh.get_problem(21, 1, 30)([0.0] * 30)"]
# All default algorithms and functions, so that it compiles what the default `btb run` does.
SHORT_RUN = ["-m", "btb_suite", "run", "--runs", "2", "--budget", "1000"]


def measure_process_time(arguments, cache_directory):
    with tempfile.TemporaryDirectory() as working_directory:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments],
            cwd=working_directory,
            env=os.environ | {"NUMBA_CACHE_DIR": cache_directory},
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - start


def main():
    print_header("New process", "Time", "Ratio to ioh's first value")
    with tempfile.TemporaryDirectory() as value_cache, tempfile.TemporaryDirectory() as run_cache:
        peer_time = min(measure_process_time(PEER_FIRST_VALUE, value_cache) for _ in range(3))
        for label, arguments, cache_directory, round_count in [
            ("`import btb_suite`", ["-c", "import btb_suite"], value_cache, 3),
            ("`btb --help`", ["-m", "btb_suite", "--help"], value_cache, 3),
            ("First value, empty cache", FIRST_VALUE, value_cache, 1),
            ("First value, warm cache", FIRST_VALUE, value_cache, 3),
            ("`btb run --runs 2 --budget 1000`, empty cache", SHORT_RUN, run_cache, 1),
            ("`btb run --runs 2 --budget 1000`, warm cache", SHORT_RUN, run_cache, 1),
        ]:
            times = [measure_process_time(arguments, cache_directory) for _ in range(round_count)]
            print_row(label, format_duration(min(times)), f"{min(times) / peer_time:.1f}")


if __name__ == "__main__":
    main()
