"""Broad recordings: right, in bounded memory, and with work that grows no faster than they do."""

import json
import os
import platform
import re
import subprocess
import unittest

from harness import PTSCOPE, SANITIZED, Case
from ptgen.spread import spread

MEMORY_LIMIT_KIB = 300_000_000 >> 10
unsanitized = unittest.skipIf(SANITIZED, "a sanitizer's own work and memory hide the program's")


@unittest.skipUnless(platform.machine() == "x86_64", "recording needs x86-64")
class Scale(Case):
    def setUp(self):
        """With these terms, the 2 KiB between two PSBs hold few instructions."""
        super().setUp()
        self.ptscope("record", "--source=software", "-e", "intel_pt/cyc,noretcomp,psb_period=0/u",
                     "-o", "source.data", "--", "ls", "-l", "/")

    def spread(self, **shape):
        spread(self.dir / "source.data", self.dir / "perf.data", turn_size=1, cyc=True, **shape)

    def instructions_to_run(self, *arguments):
        """Work is counted, since a time would depend on the machine's load."""
        self.ptscope("record", "--source=software", "-N", "-o", "work.data", "--",
                     PTSCOPE, *arguments, "--jobs=1", stdout=subprocess.DEVNULL)
        report = self.ptscope("check", "-i", "work.data", "--json", status=None).stdout
        return json.loads(report)["trace"]["instructions"]

    def peak_kib(self, *arguments):
        with subprocess.Popen([PTSCOPE, *arguments], cwd=self.dir, stdout=subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(status, 0)
        return usage.ru_maxrss

    def test_128_cpus_with_64_jobs_give_perfs_text(self):
        self.spread(cpus=128, tasks=150, turns=200, mappings=100)
        for view in ["--itrace=be", "-F", "tid,cpu,time,ip", "--ns"], ["--call-trace"]:
            output = self.assert_script_matches_perf(*view, ours=["--jobs=64"])
            self.assertNotIn(b"instruction trace error", output)
            self.assertEqual(len(set(re.findall(rb" \[(\d{3})\] ", output))), 128)

    def test_64_jobs_give_the_profile_of_one(self):
        self.spread(cpus=4, tasks=6, turns=300)
        one, many = (self.ptscope("profile", f"--jobs={jobs}").stdout for jobs in (1, 64))
        self.assertIn(b"libc", one)
        self.assert_same_text(many, one)

    def test_threads_that_rest_between_turns_give_perfs_text_and_every_instruction(self):
        """Among so many streams, each ends its batch before it sleeps."""
        self.spread(cpus=4, tasks=600, turns=1800, per_thread=True)
        self.assert_script_matches_perf("--itrace=cre", "-F", "tid,time,ip", "--ns")
        one, many = (self.ptscope("profile", "--json", f"--jobs={jobs}").stdout for jobs in (1, 3))
        self.assert_same_text(many, one)
        counted = json.loads(self.ptscope("check", "--json", status=None).stdout)["trace"]
        self.assertEqual(sum(row["self_instructions"] for row in json.loads(one)["functions"]),
                         counted["instructions"])

    def test_a_short_range_of_time_is_not_decoded_from_the_start(self):
        def chunks(*options):
            report = self.ptscope("script", "--itrace=e", "-v", "--chunk-size=1", "--jobs=2",
                                  *options).stderr
            return int(re.search(rb"(\d+) chunks", report)[1])

        self.spread(cpus=1, tasks=1, turns=2000)
        times = self.ptscope("script", "--itrace=qqp", "-F", "time", "--ns").stdout.decode()
        times = re.findall(r"\d+\.\d{9}", times)
        self.assertLess(chunks(f"--time={times[1000]},{times[1020]}"), chunks() / 20)

    @unsanitized
    def test_work_is_linear_in_threads_and_mappings(self):
        def cost(size):
            self.spread(cpus=8, tasks=size, turns=size, per_thread=True, mappings=10 * size)
            return self.instructions_to_run("script", "--call-trace")

        self.assertLess(cost(1000), 4.4 * cost(250))

    @unsanitized
    def test_10000_threads_fit_in_memory(self):
        self.spread(cpus=8, tasks=10000, turns=12000, per_thread=True)
        for command in ["script", "--call-trace"], ["profile"]:
            self.assertLess(self.peak_kib(*command, "--jobs=2"), MEMORY_LIMIT_KIB, command)
