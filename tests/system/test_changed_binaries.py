"""A binary that is not the recorded one is never used, and the user is told."""

import os
import re
import shutil
import struct
import time

from tracing import TracingCase

SOURCE = """
        .globl _start, {0}
        .type {0}, @function
_start: call {0}
        mov $60, %eax
        xor %edi, %edi
        syscall
{0}:    mov $3000, %ecx
1:      loop 1b
        {1}
        ret
        .size {0}, . - {0}
"""
BRANCHES = "script", "--itrace=b", "-F", "ip,sym"


class ChangedBinaries(TracingCase):
    def build(self, function, *options, name="program"):
        (self.dir / "source.s").write_text(SOURCE.format(function, "nop;" * len(function)))
        self.execute("gcc", "-static-pie", "-nostdlib", "source.s", "-o", name, *options)

    def record_first(self, *options):
        self.build("first", *options)
        self.record("./program")
        done = self.ptscope(*BRANCHES)
        self.assertEqual((b"first" in done.stdout, done.stderr), (True, b""))
        time.sleep(0.02)  # files are dated by a coarse clock

    def assert_not_used(self, *phrases, command=BRANCHES):
        done = self.ptscope(*command)
        self.assertNotRegex(done.stdout, b"first|second")
        self.assertEqual(done.stderr.count(b"\n"), 1, done.stderr)
        for phrase in str(self.dir / "program"), *phrases:
            self.assertIn(phrase, done.stderr.decode())

    def test_rebuilt(self):
        self.record_first("-Wl,--build-id")
        self.build("second", "-Wl,--build-id")
        self.assert_not_used("has changed: its build id is", ".debug/.build-id/")
        self.build("second", "-Wl,--build-id=none")
        self.assert_not_used("its build id is missing")

    def test_rebuilt_without_a_build_id(self):
        self.record_first("-Wl,--build-id=none")
        shutil.copy2(self.dir / "program", self.dir / "saved")
        self.build("second", "-Wl,--build-id=none")
        self.assert_not_used("has changed", "no build id was recorded", "--symfs /")

        shutil.copy(self.dir / "saved", self.dir / "program")
        done = self.ptscope(*BRANCHES, "--symfs", "/")
        self.assertEqual((b"first" in done.stdout, done.stderr), (True, b""))

    def test_overwritten_or_moved_over_without_a_build_id(self):
        for replace in shutil.copyfile, os.rename:
            with self.subTest(replace.__name__):
                self.build("second", "-Wl,--build-id=none", name="other")
                self.record_first("-Wl,--build-id=none")
                replace(self.dir / "other", self.dir / "program")
                self.assert_not_used("has changed")

    def test_a_copy_of_the_recording_still_knows_a_rebuilt_binary(self):
        self.record_first("-Wl,--build-id=none")
        self.build("second", "-Wl,--build-id=none", name="other")
        os.rename(self.dir / "other", self.dir / "program")
        shutil.copy(self.dir / "perf.data", self.dir / "copy")
        self.assert_not_used("has changed", command=(*BRANCHES, "-i", "copy"))

    def test_a_repaired_copy_still_knows_an_overwritten_binary(self):
        self.record_first("-Wl,--build-id=none")
        # As if it had been recorded a minute before the program was last written.
        os.utime(self.dir / "perf.data", (0, time.time() - 60))
        self.ptscope("repair", "-o", "copy")
        self.assert_not_used("written after the recording", command=(*BRANCHES, "-i", "copy"))

    def test_only_on_another_machine_is_another_inode_used_with_a_warning(self):
        self.build("first", "-Wl,--build-id=none")
        self.build("first", "-Wl,--build-id=none", name="other")
        self.record("env", "./program")
        whole = (self.dir / "perf.data").read_bytes()
        status = (self.dir / "program").stat()
        os.rename(self.dir / "other", self.dir / "program")
        device = struct.pack("<II", os.major(status.st_dev), os.minor(status.st_dev))
        host = os.uname().nodename.encode()
        other_device = whole.replace(device, struct.pack("<II", 0, 999))
        other_inodes = re.sub(re.escape(device) + b".{8}", struct.pack("<IIQ", 0, 999, 7), whole,
                              flags=re.S)
        cases = [("another name", whole.replace(host + b"\0", b"?" * len(host) + b"\0"), False),
                 ("another disk", other_inodes, False)]
        if os.stat(shutil.which("env")).st_dev == status.st_dev:
            cases.append(("this disk under another number, as with btrfs", other_device, True))
        for name, data, is_refused in cases:
            with self.subTest(name):
                done = self.ptscope(*BRANCHES, "--comms", "program", "-i", "-", input=data)
                self.assertEqual(b"first" not in done.stdout, is_refused)
                self.assertIn(b"program has changed" if is_refused else b"program may have changed",
                              done.stderr)

    def test_what_is_no_longer_a_regular_file(self):
        self.record_first("-Wl,--build-id")
        path = self.dir / "program"
        path.unlink()
        self.assert_not_used("No such file", ".debug/.build-id/")
        for make, remove in ((os.mkfifo, os.unlink), (os.mkdir, os.rmdir),
                             (lambda path: os.symlink("/dev/zero", path), os.unlink)):
            make(path)
            self.assert_not_used("not a regular file")
            remove(path)

    def test_samples_are_not_named_from_another_build(self):
        for option in "-Wl,--build-id", "-Wl,--build-id=none":
            with self.subTest(option):
                self.record_first(option)
                self.ptscope("inject", "--itrace=i100i", "--strip", "-i", "perf.data", "-o", "few")
                time.sleep(0.02)
                self.build("second", option)
                self.assert_not_used("no symbols for", "has changed",
                                     command=("script", "-i", "few", "-F", "ip,sym"))

    def test_replaced_during_the_recording(self):
        for option in "-Wl,--build-id", "-Wl,--build-id=none":
            with self.subTest(option):
                self.build("first", option)
                self.build("second", option, name="other")
                self.record("sh", "-c", "./program; mv other program; ./program")
                done = self.ptscope(*BRANCHES, "--comms", "program")
                self.assertEqual(done.stdout.count(b"second"), 3000)
                self.assertRegex(done.stderr, b"program (has changed|was replaced)")
                self.ptscope("bundle", "-o", "packed")
                packed = self.ptscope(*BRANCHES, "--comms", "program", "-i", "packed")
                self.assert_same_text(packed.stdout, done.stdout)

    def test_both_builds_are_cached(self):
        self.build("first", "-Wl,--build-id")
        self.build("second", "-Wl,--build-id", name="other")
        os.mkfifo(self.dir / "go")
        recorder, _ = self.start_recording(
            "sh", "-c", "./program; echo 1; read x < go; mv other program; ./program",
            record=("--buildid-dir", "cache", "record", "--source=software"))
        self.wait_until(lambda: b"/program" in self.ptscope("buildid-list").stdout,
                        "the recorder has seen the first")
        (self.dir / "go").write_text("\n")
        self.assertEqual(recorder.wait(), 0)
        text = self.ptscope("--buildid-dir", "cache", *BRANCHES, "--comms", "program").stdout
        self.assertEqual((text.count(b"first"), text.count(b"second")), (3000, 3000))

    def test_a_stale_debug_file_is_known_by_its_checksum(self):
        self.build("first", "-Wl,--build-id=none")
        self.execute("objcopy", "--only-keep-debug", "program", "program.debug")
        self.execute("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", "program")
        self.record("./program")
        self.assertIn(b"first", self.ptscope(*BRANCHES).stdout)
        self.build("second", "-Wl,--build-id=none", name="program.debug")
        self.assertNotIn(b"second", self.ptscope(*BRANCHES).stdout)
