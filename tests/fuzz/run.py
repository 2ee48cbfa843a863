"""Runs the fuzzer's targets, one after another: `run.py [SECONDS] [TARGET]...`.

With a time, each target goes on from the corpus of its earlier runs. Without one, each starts
afresh and makes a fixed number of runs from a fixed seed, as a test.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from first_inputs import TARGETS, Seeds  # noqa: E402
from harness import BUILD  # noqa: E402

FUZZER = BUILD / "tests/fuzz/fuzzer"
TEST_RUNS = 1000
TEST_STRIDE = 4
LIMITS = ["-max_len=32768", "-timeout=25", "-rss_limit_mb=2048"]
# Every input is written to a file, so memory is the best place.
SCRATCH_ROOT = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def empty_folder(path):
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def children_cpu_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(target, seeds, folder, options):
    """Returns whether it found nothing."""
    first_inputs = empty_folder(folder / "seeds")
    for number, data in enumerate(getattr(seeds, target)()):
        (first_inputs / str(number)).write_bytes(data)
    (folder / "corpus").mkdir(exist_ok=True)

    environment = {name: str(value) for name, value in seeds.environment.items()}
    environment["UBSAN_OPTIONS"] = "print_stacktrace=1"
    command = [FUZZER, f"--target={target}", *LIMITS, *options, "-close_fd_mask=2",
               "-print_final_stats=1", f"-artifact_prefix={folder}/", folder / "corpus",
               first_inputs]
    start = children_cpu_time()
    with tempfile.TemporaryDirectory(dir=SCRATCH_ROOT) as scratch, \
            open(folder / "log", "w") as log:
        status = subprocess.call(command, env={**os.environ, **environment, "TMPDIR": scratch},
                                 stdin=subprocess.DEVNULL, stderr=log)

    log = (folder / "log").read_text(errors="replace")
    if status:
        settings = " ".join(f"{name}={value}" for name, value in environment.items())
        print(*log.splitlines()[-80:], f"{target} failed. To repeat that:",
              f"  {settings} {FUZZER} --target={target} FILE", sep="\n")
        return False
    runs = re.search(r"number_of_executed_units: (\d+)", log)[1]
    edges = re.findall(r" cov: (\d+)", log)[-1]
    print(f"{target}: no finding in {runs} runs and {children_cpu_time() - start:.1f} s of CPU; "
          f"{edges} edges covered", flush=True)
    return True


def main(arguments):
    seconds = int(arguments.pop(0)) if arguments and arguments[0].isdigit() else 0
    if unknown := [name for name in arguments if name not in TARGETS]:
        sys.exit(f"no target is named {unknown[0]}; there are {', '.join(TARGETS)}")
    if seconds:
        work, options = BUILD / "fuzz", [f"-max_total_time={seconds}"]
    else:
        work, options = empty_folder(BUILD / "fuzz-test"), ["-seed=1", f"-runs={TEST_RUNS}"]
    seeds = Seeds(empty_folder(work / "fixtures"), 1 if seconds else TEST_STRIDE)
    results = [fuzz(target, seeds, work / target, options) for target in arguments or TARGETS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
