"""A recording is decoded with the code and the names that ran, or the user is told why not."""

import json
import os
import re
import shutil
import signal
import struct
import subprocess
import time

from harness import PTSCOPE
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
# Its function takes a page fault, which the kernel can sample.
FAULTING = SOURCE.replace("{1}", "{1} movb $0, -65536(%rsp)")
FIXED_ID = "-Wl,--build-id=0x" + "ab" * 20
ID_OPTIONS = "-Wl,--build-id", "-Wl,--build-id=none", FIXED_ID
BRANCHES = "script", "--itrace=b", "-F", "ip,sym"


class BinaryCase(TracingCase):
    source = SOURCE

    def build(self, function, *options, name="program"):
        (self.dir / "source.s").write_text(self.source.format(function, "nop;" * len(function)))
        self.execute("gcc", "-static-pie", "-nostdlib", "source.s", "-o", name, *options)

    def record_first(self, *options):
        """Without a build id, the recording knows no more of the program than one of perf's."""
        self.build("first", *options)
        self.record("./program", options=["-B"] if "-Wl,--build-id=none" in options else [])
        done = self.ptscope(*BRANCHES)
        self.assertEqual((b"first" in done.stdout, done.stderr), (True, b""))
        time.sleep(0.02)  # files are dated by a coarse clock

    def assert_not_used(self, *phrases, command=BRANCHES):
        done = self.ptscope(*command)
        self.assertNotRegex(done.stdout, b"first|second")
        self.assertEqual(done.stderr.count(b"\n"), 1, done.stderr)
        for phrase in str(self.dir / "program"), *phrases:
            self.assertIn(phrase, done.stderr.decode())


class WithoutTheCache(BinaryCase):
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
        self.record("env", "./program", options=["-B"])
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

    def test_other_code_is_refused_whatever_the_build_id(self):
        for option in ID_OPTIONS[1:]:
            with self.subTest(option):
                self.build("first", option)
                self.record("./program")
                self.build("second", option)
                self.assert_not_used("its code is not what ran")

    def test_a_copy_of_the_same_code_is_used_without_a_word(self):
        self.build("first", "-Wl,--build-id=none")
        self.record("./program")
        self.build("first", "-Wl,--build-id=none", name="other")
        os.rename(self.dir / "other", self.dir / "program")
        done = self.ptscope(*BRANCHES)
        self.assertEqual((done.stdout.count(b"first"), done.stderr), (3000, b""))

    def test_new_names_for_the_same_code_are_not_used(self):
        self.build("first", FIXED_ID)
        self.record("./program")
        lines = self.ptscope(*BRANCHES).stdout.count(b"\n")
        self.build("other", FIXED_ID)
        done = self.ptscope(*BRANCHES)
        self.assertEqual((done.stdout.count(b"\n"), b"other" in done.stdout), (lines, False))
        self.assertIn(b"have changed since it was recorded", done.stderr)

    def test_a_stale_debug_file_is_known_by_its_checksum(self):
        self.build("first", "-Wl,--build-id=none")
        self.execute("objcopy", "--only-keep-debug", "program", "program.debug")
        self.execute("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", "program")
        self.record("./program")
        self.assertIn(b"first", self.ptscope(*BRANCHES).stdout)
        self.build("second", "-Wl,--build-id=none", name="program.debug")
        self.assertNotIn(b"second", self.ptscope(*BRANCHES).stdout)


class WithTheCache(BinaryCase):
    SOFTWARE = "record", "--source=software"
    SAMPLING = "record", "-e", "page-faults:u", "-c", "1"

    def counts(self, *options):
        done = self.ptscope(*BRANCHES, "--comms", "program", *options)
        self.assertEqual(done.stderr, b"")
        return {name: done.stdout.count(name.encode()) for name in ("first", "other", "second")
                if name.encode() in done.stdout}

    def test_each_recording_keeps_its_own_code_and_names(self):
        # "other" has the code of "first" under another name, and "second" has other code.
        names = "first", "other", "second"
        for option in ID_OPTIONS:
            with self.subTest(option):
                for name in names:
                    self.build(name, option, name="new")
                    shutil.copy(self.dir / "new", self.dir / "program")
                    self.ptscope(*self.SOFTWARE, "-o", name, "./program")
                (self.dir / "program").unlink()
                for name in names:
                    self.assertEqual(self.counts("-i", name), {name: 3000})

    def test_two_builds_in_two_recordings_are_two_binaries(self):
        for name in "first", "second":
            self.build(name, FIXED_ID)
            self.ptscope("record", "--source=software", "-o", name, "./program")
            self.ptscope("profile", name, "--partial", f"{name}.part")
        answer = json.loads(self.ptscope("profile", "--json", "first", "second").stdout)
        merged = self.ptscope("merge", "--json", "first.part", "second.part")
        self.assertEqual(json.loads(merged.stdout), answer)
        self.assertEqual(sorted(row["name"] for row in answer["functions"]),
                         ["_start", "first", "second"])
        self.assertEqual([row["dso"] for row in answer["dsos"]], ["program", "program"])

    def test_a_changed_byte_of_code_in_a_bundle(self):
        self.require_option("libarchive")
        self.build("first")
        self.record("./program")
        self.ptscope("bundle", "-o", "bundle")
        bundle = self.dir / "bundle"
        bundle.write_bytes(bundle.read_bytes().replace(b"\x90" * 5 + b"\xc3", b"\x66\x90\x90" * 2))
        self.assertIn(b"changed binary", self.ptscope("check", "bundle", status=1).stdout)

    def test_a_library_that_is_overwritten_as_soon_as_it_has_run(self):
        for name in "first", "second":
            self.execute("gcc", "-shared", "-xc", "-", "-o", name, input=(
                f"__attribute__((constructor)) void {name}(void) {{}}".encode()))
        self.execute("gcc", "-xc", "-", "-o", "loader", input=b"""
            #include <dlfcn.h>
            #include <fcntl.h>
            #include <sys/sendfile.h>
            int main(int count, char **names) {
                while (*++names) {
                    sendfile(open("copy", O_WRONLY | O_CREAT, 0700), open(*names, 0), 0, 1 << 20);
                    dlclose(dlopen("./copy", RTLD_NOW));
                }
            }""")
        self.ptscope("record", "--source=software", "./loader", "first", "second")
        calls = self.ptscope("script", "--itrace=c", "-F", "addr,sym").stdout
        self.assertEqual(re.findall(rb" (first|second)\n", calls), [b"first", b"second"])

    def test_a_file_that_perf_has_linked_into_the_cache_and_that_is_then_overwritten(self):
        self.build("first", FIXED_ID)
        self.perf("buildid-cache", "-a", "program")
        self.ptscope(*self.SOFTWARE, "./program")
        self.build("second", FIXED_ID, name="new")
        shutil.copy(self.dir / "new", self.dir / "program")
        self.assertEqual(self.counts(), {"first": 3000})

    def record_versions(self, record, option, replace):
        """Runs three versions of the program, each once the recorder has saved the one before."""
        for name in "first", "other", "second":
            self.build(name, option, name=name)
        shutil.rmtree(self.dir / ".debug", ignore_errors=True)
        with self.start(record, f"for name in first other second; do {replace} $name program;"
                                "./program; echo; read go; done; rm program") as recorder:
            for _ in range(3):
                recorder.stdout.readline()
                contents = (self.dir / "program").read_bytes()
                self.wait_until(lambda: contents in self.cached(), "it is saved")
                recorder.stdin.write(b"\n")
        self.assertEqual(recorder.returncode, 0)

    def cached(self):
        return [path.read_bytes() for path in self.dir.glob(".debug/**/program/*/elf")]

    def start(self, record, script):
        return subprocess.Popen([PTSCOPE, *record, "-q", "sh", "-c", script], cwd=self.dir,
                                env={**os.environ, "HOME": str(self.dir)}, bufsize=0,
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def test_versions_during_one_recording(self):
        expected = {"first": 3000, "other": 3000, "second": 3000}
        for option, replace in (*((option, "cp") for option in ID_OPTIONS), (FIXED_ID, "mv")):
            with self.subTest((option, replace)):
                self.record_versions(self.SOFTWARE, option, replace)
                self.assertEqual(self.counts(), expected)
                profile = self.ptscope("profile", "--limit", "5000").stdout.decode()
                self.assertEqual(set(re.findall(r"(\w+) +program\b", profile)) - {"_start"},
                                 set(expected))
        self.ptscope("repair", "-o", "repaired")
        (self.dir / "piped").write_bytes(self.ptscope("inject", "-i", "perf.data").stdout)
        for path in "repaired", "piped":
            self.assertEqual(self.counts("-i", path), expected)
        self.assertEqual(self.perf("buildid-list", "-i", "repaired").stdout.count(b"/program"), 1)
        self.require_option("libarchive")
        self.ptscope("bundle", "-o", "packed")
        shutil.rmtree(self.dir / ".debug")
        self.assertEqual(self.counts("-i", "packed"), expected)

    def sampled_names(self):
        done = self.ptscope("script", "-F", "ip,sym", "--comms", "program")
        return re.findall("first|other|second", done.stdout.decode()), done.stderr

    def test_versions_through_the_kernel(self):
        self.source = FAULTING
        self.record_versions(self.SAMPLING, "-Wl,--build-id=none", "cp")
        self.assertEqual(self.sampled_names(), (["first", "other", "second"], b""))

    def test_a_version_that_the_recorder_came_too_late_for_is_not_taken_for_the_next(self):
        self.source = FAULTING
        for name in "first", "second":
            self.build(name, "-Wl,--build-id=none", name=name)
        # The two versions must be further apart than the time that the recorder takes to wake.
        script = ("echo; read go; cp first program; ./program; sleep 1; cp second program;"
                  "./program; echo; read go")
        with self.start(self.SAMPLING, script) as recorder:
            recorder.stdout.readline()
            recorder.send_signal(signal.SIGSTOP)
            os.waitpid(recorder.pid, os.WUNTRACED)
            recorder.stdin.write(b"\n")
            recorder.stdout.readline()
            recorder.send_signal(signal.SIGCONT)
            recorder.stdin.write(b"\n")
        names, notes = self.sampled_names()
        self.assertEqual(names, ["second"])
        self.assertIn(b"overwritten before the recorder could read it", notes)


class OtherFiles(TracingCase):
    def compile(self, source):
        (self.dir / "program.c").write_text(source)
        self.execute("gcc", "-g", "program.c", "-o", "program")

    def test_a_perf_map_that_is_older_than_its_process_is_not_used(self):
        self.compile("""#include <stdio.h>
            #include <sys/mman.h>
            #include <unistd.h>
            int main(void) {
                char *code = mmap((void *)0x10000000, 4096, 7, MAP_PRIVATE | MAP_ANON, -1, 0);
                *code = 0xc3;
                ((void (*)(void))code)();
                printf("%d", getpid());
            }""")
        before = time.time() - 5
        path = f"/tmp/perf-{int(self.record('./program').stdout)}.map"
        with open(path, "w") as names:
            self.addCleanup(os.unlink, path)
            names.write("10000000 100 generated_name\n")
        self.assertIn(b"generated_name", self.ptscope(*BRANCHES).stdout)
        os.utime(path, (before, before))
        done = self.ptscope(*BRANCHES)
        self.assertNotIn(b"generated_name", done.stdout)
        self.assertIn(b"older than its process", done.stderr)

    def test_a_perf_map_is_kept_as_the_process_wrote_it(self):
        self.compile("""#include <stdio.h>
            #include <sys/mman.h>
            #include <unistd.h>
            int main(void) {
                char path[32], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANON, -1, 0);
                sprintf(path, "/tmp/perf-%d.map", getpid());
                fprintf(fopen(path, "w"), "%p 1 its_own_name\\n", code);
                *code = 0xc3;
                ((void (*)(void))code)();
                printf("%s", path);
            }""")
        path = self.record("./program").stdout
        self.addCleanup(os.unlink, path)
        with open(path, "w") as names:
            names.write("0 7fffffffffff of_a_later_process\n")
        self.assertIn(b"its_own_name", self.ptscope(*BRANCHES).stdout)

    def test_source_that_is_newer_than_the_binary_is_not_quoted(self):
        self.compile("int main(void)\n{\n    return *(volatile int *)8; /* the text */\n}\n")
        self.ptscope("record", "--source=software", "./program", status=None)
        commands = [("tail",), ("profile", "--annotate", "main"),
                    ("script", "--itrace=i1i", "-S", "main", "-F", "ip,sym,srccode")]
        for command in commands:
            self.assertIn(b"the text", self.ptscope(*command).stdout)

        # A rebuild does not make the new text right for the old recording.
        built = (self.dir / "program").stat().st_mtime_ns
        self.wait_until(lambda: time.time_ns() > built + 20_000_000, "files get a later date")
        self.compile("int main(void)\n{\n    return 0; /* the text */\n}\n")
        self.require_option("libarchive")
        self.ptscope("bundle", "-o", "packed")
        for command in commands:
            done = self.ptscope(*command)
            self.assertNotIn(b"the text", done.stdout)
            self.assertNotIn(b"the text", self.ptscope(*command, "-i", "packed").stdout)
            self.assertEqual(done.stderr.count(b"program.c was written after"), 1)
