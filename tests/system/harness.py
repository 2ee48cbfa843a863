"""What the system tests share, and their driver: `python3 harness.py test_NAME[.Class[.test]]`."""

import functools
import operator
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import later_perf

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PTSCOPE_BUILD", ROOT / "build"))
PTSCOPE = BUILD / "ptscope"
# Public recordings that are too large, or not ours, to keep in the repository.
SHARED = Path(os.environ.get("PTSCOPE_SHARED", ROOT.parent / "shared"))
# Sanitized builds are several times slower, so tests give them less work.
SANITIZED = bool(os.environ.get("PTSCOPE_SANITIZE"))

ALL_SKIPPED = 77
# ptscope prints what the first does. later_perf.py has what changed up to the second.
REFERENCE_PERF, LATER_PERF = "6.1", "6.12"

# The user's own settings would change what ptscope and perf print, or send them to the network.
for setting in ("COLUMNS", "NO_COLOR", "DEBUGINFOD_URLS", "PERF_CONFIG", "PERF_EXEC_PATH",
                "SYSFS_PATH", "TRACEFS_PATH"):
    os.environ.pop(setting, None)
# Otherwise --jobs would start no more workers than this machine has CPUs.
os.environ["PTSCOPE_MAX_JOBS"] = "1024"


@functools.cache
def perf_version():
    return subprocess.run(["perf", "--version"], capture_output=True, text=True).stdout.strip()


def has_perf(release):
    return f" {release}." in perf_version() + "."


class Case(unittest.TestCase):
    """Runs commands in a scratch folder, which is also their home."""

    has_run_later_perf = False

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="ptscope-")
        self.addCleanup(scratch.cleanup)
        self.dir = Path(scratch.name)

    def execute(self, *command, status=0, env=None, **options):
        """Returns the finished process. Fails unless it exits with `status`; None allows any."""
        environment = {**os.environ, "HOME": str(self.dir), "LC_ALL": "C", **(env or {})}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("timeout", 300)
        done = subprocess.run([str(word) for word in command], cwd=self.dir, env=environment,
                              stderr=subprocess.PIPE, check=False, **options)
        if status is not None:
            self.assertEqual(done.returncode, status,
                             f"{done.args}\n{done.stderr.decode(errors='replace')}")
        return done

    def ptscope(self, *arguments, **options):
        return self.execute(PTSCOPE, *arguments, **options)

    def perf(self, *arguments, **options):
        if not has_perf(LATER_PERF):
            self.require_reference_perf("has not been tried")
        elif reason := later_perf.change_in(arguments):
            self.require_reference_perf(reason)
        else:
            self.has_run_later_perf = True
        return self.execute("perf", *arguments, **options)

    def require_reference_perf(self, reason):
        """Skips the rest of the test unless perf is the release whose output ptscope has."""
        if not has_perf(REFERENCE_PERF):
            self.skipTest(f"the reference is perf {REFERENCE_PERF}, and {perf_version()} {reason}")

    def without_fast_paths(self):
        """An environment whose configuration is the scratch folder's, but with no fast paths."""
        own, path = self.dir / ".perfconfig", self.dir / "no-fast-paths.config"
        path.write_text((own.read_text() if own.exists() else "")
                        + "[intel-pt]\nfast-paths = false\n")
        return {"PERF_CONFIG": str(path)}

    def shared(self, name):
        """The path of a shared file. Skips the test where there is none."""
        if not (SHARED / name).exists():
            self.skipTest(f"{name} is not in PTSCOPE_SHARED")
        return SHARED / name

    def require_option(self, name):
        """Skips the test if the program was built without that optional library."""
        listed = self.ptscope("version", "--build-options").stdout.decode()
        self.assertIn(f" {name}: [", listed)
        if f" {name}: [ on " not in listed:
            self.skipTest(f"ptscope was built without {name}")

    def assert_same_text(self, actual, expected, what=""):
        """Like assertEqual for large outputs: shows the first line that differs."""
        if actual == expected:
            return
        ours, theirs = actual.splitlines(True), expected.splitlines(True)
        agree = later_perf.lines_agree if self.has_run_later_perf else operator.eq
        pairs = enumerate(zip(ours, theirs))
        line = next((n for n, (a, b) in pairs if not agree(a, b)), min(len(ours), len(theirs)))
        if line == len(ours) == len(theirs):
            return
        self.fail(f"{what}: line {line + 1} differs ({len(ours)} lines, expected {len(theirs)})\n"
                  f"  got      {ours[line:line + 1]}\n  expected {theirs[line:line + 1]}")

    def assert_script_matches_perf(self, *arguments, ours=()):
        """Returns the common stdout. `ours` are extra options for ptscope alone."""
        expected = self.perf("script", *arguments).stdout
        actual = self.ptscope("script", *arguments, *ours).stdout
        self.assert_same_text(actual, expected, " ".join(map(str, (*arguments, *ours))))
        return actual

    def assert_refused(self, arguments, *phrases, **options):
        """The command fails with one line on stderr that holds every phrase."""
        done = self.ptscope(*arguments, status=None, **options)
        message = done.stderr.decode()
        self.assertGreater(done.returncode, 0, message)
        self.assertEqual(message.count("\n"), 1, message)
        for phrase in phrases:
            self.assertIn(phrase, message)


@functools.cache
def commit_number():
    """A number that changes from one commit to the next, or 0 outside a repository."""
    try:
        done = subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True)
    except FileNotFoundError:
        return 0
    return 0 if done.returncode else int(done.stdout, 16)


class Loader(unittest.TestLoader):
    """With PTSCOPE_EVERY=N, takes every Nth case of each class. The commit picks the first."""

    def getTestCaseNames(self, testCaseClass):
        names = super().getTestCaseNames(testCaseClass)
        stride = min(int(os.environ.get("PTSCOPE_EVERY", 1)), len(names))
        return names[commit_number() % stride::stride] if stride > 1 else names


if __name__ == "__main__":
    result = unittest.main(module=None, exit=False, verbosity=2, testLoader=Loader()).result
    if not result.wasSuccessful() or not (result.testsRun or result.skipped):
        sys.exit(1)
    # A test that skips only a subtest has still checked something.
    skipped = [test for test, _ in result.skipped if not hasattr(test, "test_case")]
    sys.exit(ALL_SKIPPED if len(skipped) >= result.testsRun else 0)
