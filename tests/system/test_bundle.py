"""A bundle gives what its originals gave, after they are gone, and takes nothing from outside."""

import gzip
import io
import os
import resource
import shutil
import signal
import tarfile
import tempfile
from pathlib import Path

import test_code_sources
import test_formats
from harness import ROOT, SANITIZED, Case
from ptgen import image
from ptgen.scenario import Scenario
from samples import BASE, FIELDS, MAIN, SampleCase, Samples, names
from test_code_sources import BUILD_ID, INSTRUCTIONS, Trace, at
from tracing import TracingCase

MANIFEST = "ptscope-bundle/manifest.txt"
PROGRAM = """
#include <time.h>
struct shared { long one, two, three; const char *four; struct shared *five; } shared;
long square(long value) { return value * value; }
int main(void)
{
    for (int i = 0; i < 5; i++)
        shared.one += square(i); /* the hot line */
    return time(0) == 0;
}
"""
EXPORTS = ["callgrind", "lcov"] if SANITIZED else ["callgrind", "lcov", "chrome", "bolt"]
# What to ask of each command that takes -i. What it writes to a file named "out" counts too.
COMMANDS = {
    "buildid-list": [[]],
    "bundle": [["-o", "out"]],
    "calls": [["square", "--slowest", "2"]],
    "check": [[], ["--json"]],
    "evlist": [["-v"]],
    "export": [["--format", name, "-o", "out"] for name in EXPORTS],
    "inject": [["--itrace=i100il", "-o", "out"]],
    "latency": [["square"]],
    "power": [["--json"]],
    "profile": [["--json"], ["--by", "line"]],
    "repair": [["-o", "out"]],
    "report": [["--itrace=i10i", "--sort", "dso,sym,srcline"], ["--stats"]],
    "script": [["--header", "--call-trace"], ["-D"],
               ["--itrace=b", "-F", "+srcline,+srccode,+insn", "--full-source-path"]],
    "tail": [["--json"], ["--instructions"]],
    "view": [["-o", "out"]],
}


class BundleCase(Case):
    def setUp(self):
        super().setUp()
        self.require_option("libarchive")
        outside = tempfile.TemporaryDirectory(prefix="ptscope-")
        self.addCleanup(outside.cleanup)
        self.outside = Path(outside.name)
        self.bundle = self.outside / "bundle.tar"

    def pack(self, *options):
        return self.ptscope("bundle", "-o", self.bundle, *options)

    def delete_originals(self):
        """The scratch folder is also the home, with the build-id cache and the configuration."""
        shutil.rmtree(self.dir)
        self.dir.mkdir()

    def outcome(self, *arguments, **settings):
        done = self.ptscope(*arguments, **settings)
        written = (self.dir / "out").read_bytes() if (self.dir / "out").is_file() else b""
        (self.dir / "out").unlink(missing_ok=True)
        return done.stdout + written, done.stderr

    def assert_stands_alone(self, *arguments, options=()):
        """`options` say where the originals are. Returns the output."""
        expected, notes = self.outcome("script", *arguments, *options)
        self.pack(*options)
        self.delete_originals()
        actual, bundled_notes = self.outcome("script", *arguments, "-i", self.bundle)
        self.assert_same_text(actual, expected, "from the bundle")
        self.assertEqual(bundled_notes, notes)
        return actual.decode()

    def scenario(self, name):
        return Scenario((ROOT / f"tests/scenarios/{name}.scenario").read_text(), self.dir)

    def members(self):
        with tarfile.open(self.bundle) as archive:
            return {member.name: archive.extractfile(member).read() for member in archive}

    def rewrite(self, members, *extras):
        """`extras` are headers to add, with no contents."""
        with tarfile.open(self.bundle, "w") as archive:
            for name, data in members.items():
                header = tarfile.TarInfo(name)
                header.size = len(data)
                archive.addfile(header, io.BytesIO(data))
            for header in extras:
                archive.addfile(header)


class RealProgram(BundleCase, TracingCase):
    def build(self):
        """A stripped program, with a compressed debug file that shares another through dwz."""
        (self.dir / "program.c").write_text(PROGRAM)
        self.execute("gcc", "-gdwarf-4", "-Wl,--build-id", "program.c", "-o", "program")
        for name in "program.debug", "twin.debug":
            self.execute("objcopy", "--only-keep-debug", "program", name)
        self.execute(self.need("dwz"), "-m", "shared.debug", "program.debug", "twin.debug")
        self.execute("objcopy", "--compress-debug-sections", "program.debug")
        self.execute("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", "program")
        self.record("./program")

    def test_every_command_after_the_originals_were_deleted(self):
        takers = [name for name in self.ptscope("--list-cmds").stdout.decode().split()
                  if b"--input" in self.ptscope(name, "--list-opts", status=None).stdout.split()]
        self.assertEqual(sorted(takers), sorted([*COMMANDS, "diff"]))
        self.build()
        lines = [(name, *options) for name in COMMANDS for options in COMMANDS[name]]
        expected = [self.outcome(*line, "-i", "perf.data") for line in lines]
        self.assertIn(b"the hot line", b"".join(output for output, _ in expected))
        self.pack()
        self.delete_originals()
        for line, (output, notes) in zip(lines, expected):
            with self.subTest(" ".join(line)):
                actual = self.outcome(*line, "-i", self.bundle)
                self.assertTrue(output)
                # A command that is suggested names its input.
                self.assert_same_text(actual[0].replace(bytes(self.bundle), b"perf.data"), output)
                self.assertEqual(actual[1], notes)
        self.assertIn(b";square ", self.ptscope("diff", "--folded", *[self.bundle] * 2).stdout)

    def test_what_it_lacks_is_not_taken_from_this_machine(self):
        self.build()
        source = ("script", "-i", self.bundle, "--itrace=b", "--dsos", "program",
                  "-F", "ip,sym,srcline,srccode", "--full-source-path")
        self.pack("--no-source")
        output = self.ptscope(*source).stdout.decode()
        self.assertIn(f"{self.dir}/program.c:8", output)
        self.assertNotIn("the hot line", output)

        # The folder of the source is among what dwz moved.
        members = self.members()
        entries = members[MANIFEST].splitlines(True)
        for kind, loss in (b"dwarf-supplement", str(self.dir)), (b"symbols", "square"):
            members[MANIFEST] = b"".join(line for line in entries if not line.startswith(kind))
            self.rewrite(members)
            self.assertNotIn(loss, self.ptscope(*source).stdout.decode())

        members[MANIFEST] = b"".join(line for line in entries if not line.startswith(b"code"))
        self.rewrite(members)
        self.assertRegex(self.ptscope(*source).stderr.decode(),
                         "no code for .*/ld-linux.*: it is not in the bundle")


class Sources(BundleCase, SampleCase):
    def check_scenario(self, name):
        check = self.scenario(name).checks[-1]
        output = self.assert_stands_alone(*check.arguments)
        self.assertEqual(check.summarise(output), check.expected)

    def test_kcore_directory(self):
        self.check_scenario("system/kernel-module")

    def test_patched_kernel(self):
        self.check_scenario("system/text-poke")

    def test_jitdump(self):
        self.check_scenario("system/jitdump")

    def test_configured_ratios(self):
        self.check_scenario("time/configured-ratios")

    def test_vmlinux(self):
        self.scenario("system/vmlinux")
        named = ("--vmlinux", self.dir / "vmlinux")
        output = self.assert_stands_alone(*INSTRUCTIONS, "--show-kernel-path", options=named)
        self.assertIn(f"({self.dir}/vmlinux)", output)
        again = self.ptscope("script", "-i", self.bundle, *INSTRUCTIONS, "--show-kernel-path",
                             *named)
        self.assertEqual(again.stdout.decode(), output)
        other = self.ptscope("script", "-i", self.bundle, *INSTRUCTIONS, "--vmlinux", "other")
        self.assertIn(b"cannot open other", other.stderr)

    def record_kernel(self, *addresses, module=None):
        trace = Trace(kernel=True)
        trace.kernel_mmap(image.KERNEL_TEXT, image.PAGE)
        if module:
            trace.kernel_mmap(test_code_sources.Kernel.MODULE, image.PAGE, str(module))
        for number, address in enumerate(addresses, 1):
            trace.visit(1000 * number, address)
        trace.finish(self.dir / "perf.data")

    def test_module_file(self):
        self.record_kernel(test_code_sources.Kernel.MODULE,
                           module=self.assemble("driver.ko", "probe: nop; syscall", "-r"))
        self.assertEqual(self.assert_stands_alone(*INSTRUCTIONS).count("probe"), 2)

    def test_live_kcore(self):
        """A sparse file stands in for /proc/kcore, which takes privileges that a test lacks."""
        kernel = image.build(self.dir / "kernel", ".globl entry; entry: nop; syscall",
                             image.KERNEL_TEXT)
        image.write_kcore(self.dir / "live", kernel)
        os.truncate(self.dir / "live/kcore", 1 << 33)
        self.record_kernel(image.KERNEL_TEXT)
        output = self.assert_stands_alone(*INSTRUCTIONS, options=("--kallsyms", "live/kallsyms"))
        self.assertEqual(output.count("entry"), 2)
        self.assertLess(self.bundle.stat().st_size, 1 << 20)

    def test_names_from_kallsyms_a_perf_map_and_the_vdso(self):
        samples = Samples(release=os.uname().release)
        samples.kernel_mmap("[kernel.kallsyms]", image.KERNEL_TEXT, image.PAGE)
        samples.mmap("//anon", BASE, image.PAGE)
        samples.mmap("[vdso]", 2 * BASE, 2 * image.PAGE)
        samples.at([image.KERNEL_TEXT, BASE, *range(2 * BASE, 2 * BASE + 2 * image.PAGE, 8)])
        samples.write(self.dir / "perf.data")
        (self.dir / "names").write_text(f"{image.KERNEL_TEXT:x} T in_kernel\n")
        (self.dir / "root/tmp").mkdir(parents=True)
        (self.dir / f"root/tmp/perf-{MAIN.pid}.map").write_text(f"{BASE:x} 10 generated\n")
        found = names(self.assert_stands_alone(*FIELDS,
                                               options=("--symfs", "root", "--kallsyms", "names")))
        self.assertEqual(found[:2], ["in_kernel", "generated"])
        self.assertIn("__vdso_clock_gettime", found)

        self.rewrite({name: data for name, data in self.members().items() if "vdso" not in name})
        self.assertNotIn(b"__vdso", self.ptscope("script", "-i", self.bundle, *FIELDS).stdout)

    def record_program(self, path):
        trace = Trace()
        trace.mmap(at(0), path, BASE, image.PAGE, image.PAGE)
        trace.visit(1000, BASE)
        trace.record_ids({(path, False): BUILD_ID})
        trace.finish(self.dir / "perf.data")

    def program(self, build_id, name="program"):
        return self.assemble(name, "main: nop; syscall", "-e0", f"--build-id=0x{build_id}")

    def test_a_changed_binary_stays_out_even_if_the_right_one_is_back(self):
        self.record_program(self.program("34" * 20))
        self.assertIn(b"program has changed", self.pack().stderr)
        self.assertIn("trace error", self.assert_stands_alone(*INSTRUCTIONS))
        self.program(BUILD_ID)
        self.assertIn(b"has changed", self.ptscope("script", "-i", self.bundle).stderr)

    def test_a_swapped_member_is_not_used(self):
        self.record_program(self.program(BUILD_ID))
        self.pack()
        other = self.program("34" * 20).read_bytes()
        self.rewrite({name: other if "files/" in name else data
                      for name, data in self.members().items()})
        done = self.ptscope("script", "-i", self.bundle, *INSTRUCTIONS)
        self.assertIn(b"has changed", done.stderr)
        self.assertNotIn(b"main", done.stdout)

    def test_a_recorded_name_never_becomes_a_path(self):
        self.program(BUILD_ID, "a b\t\n\\x41 é\x1b")
        self.record_program(f"{self.dir}/../{self.dir.name}/a b\t\n\\x41 é\x1b")
        self.assertIn("main", self.assert_stands_alone(*INSTRUCTIONS))
        for name in self.members():
            self.assertRegex(name, r"\Aptscope-bundle/(files/)?[\w.-]+\Z")

    def test_data_files_stay_out(self):
        (self.dir / "private").write_text("a secret")
        samples = Samples()
        samples.mmap(self.dir / "private", BASE, image.PAGE, protection=1)
        samples.write(self.dir / "perf.data")
        self.pack()
        self.assertNotIn(b"a secret", self.bundle.read_bytes())

    def test_a_file_for_each_thread(self):
        recording = test_formats.Recording()
        (self.dir / "perf.data").mkdir()
        (self.dir / "perf.data/data").write_bytes(recording.file())
        for number in range(2):
            (self.dir / f"perf.data/data.{number}").write_bytes(recording.sample(77 + number))
        self.assert_stands_alone("-D")
        self.assertIn("ptscope-bundle/perf.data/data.1", self.members())

    def test_inject_takes_the_kcore_along(self):
        check = self.scenario("system/kernel-module").checks[-1]
        self.pack()
        shutil.rmtree(self.dir / "perf.data")
        self.ptscope("inject", "-i", self.bundle, "-o", "perf.data")
        self.assertEqual(check.summarise(self.ptscope("script", *check.arguments).stdout.decode()),
                         check.expected)

    def test_inject_writes_generated_code_beside_the_bundle(self):
        self.scenario("system/jitdump")
        self.pack()
        self.ptscope("inject", "--jit", "-i", self.bundle, "-o", "jitted.data")
        self.assertEqual(list(self.dir.glob("jitted-*")), [])
        self.assertIn(f"({self.outside}/jitted-".encode(),
                      self.ptscope("script", "-i", "jitted.data", *INSTRUCTIONS).stdout)


class Archives(BundleCase):
    def setUp(self):
        super().setUp()
        self.scenario("flow/returns")
        self.expected = self.ptscope("script", *INSTRUCTIONS).stdout
        self.pack()

    def assert_reads(self, path, **settings):
        (temporary := self.dir / "temporary").mkdir(exist_ok=True)
        done = self.ptscope("script", "-i", path, *INSTRUCTIONS, env={"TMPDIR": str(temporary)},
                            **settings)
        self.assertEqual((done.stdout, done.stderr), (self.expected, b""))
        self.assertEqual(list(temporary.iterdir()), [])

    def assert_bundle_refused(self, *phrases):
        self.assert_refused(["script", "-i", self.bundle], self.bundle.name, *phrases)

    def test_repacked_and_compressed_by_ordinary_tools(self):
        self.delete_originals()
        self.execute("tar", "xf", self.bundle)
        (self.dir / "ptscope-bundle/notes é").touch()
        self.execute("fallocate", "--dig-holes", *self.dir.glob("ptscope-bundle/files/*"),
                     status=None)
        for words in ("ptscope-bundle", "-C ptscope-bundle .", "--format=pax -S ./ptscope-bundle/",
                      "--sort=name -z ptscope-bundle", "-J ptscope-bundle", "--zstd ptscope-bundle",
                      f"-C / {str(self.dir)[1:]}/ptscope-bundle"):
            with self.subTest(words):
                self.execute("tar", "cf", "again", *words.split())
                self.assert_reads("again")

    def test_compressed_by_its_name(self):
        for ending, magic in (".tgz", b"\x1f\x8b"), (".tar.zst", b"\x28\xb5"), (".xz", b"\xfd7z"):
            self.ptscope("bundle", "-o", f"packed{ending}")
            self.assertTrue((self.dir / f"packed{ending}").read_bytes().startswith(magic))
            self.assert_reads(f"packed{ending}")

    def test_through_pipes(self):
        piped = self.ptscope("bundle", "-o", "-", input=(self.dir / "perf.data").read_bytes())
        self.delete_originals()
        self.assert_reads("-", input=piped.stdout)
        self.assert_reads("-", input=gzip.compress(piped.stdout))

    def test_unpacked_it_holds_a_recording_that_perf_reads(self):
        self.execute("tar", "xf", self.bundle)
        done = self.perf("script", "-i", "ptscope-bundle/perf.data", *INSTRUCTIONS)
        self.assertEqual(done.stdout, self.expected)
        self.assert_refused(["script", "-i", "ptscope-bundle"], "is an unpacked bundle")

    def test_a_large_member_is_used_in_place(self):
        if SANITIZED:
            self.skipTest("a sanitizer's own memory hides the program's")
        large = tarfile.TarInfo("large")
        large.size = 9 << 30
        with tarfile.open(self.bundle) as archive:
            end = archive.getmembers() and archive.offset
        with self.bundle.open("r+b") as file:
            file.seek(end)
            file.write(large.tobuf())
            file.truncate(file.tell() + large.size + 1024)

        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        done = self.ptscope("script", "-i", self.bundle, "--jobs=1", *INSTRUCTIONS,
                            preexec_fn=limit)
        self.assertEqual(done.stdout, self.expected)

    def test_names_that_could_reach_outside(self):
        members = self.members()
        for name, kind, phrase in [
            (f"{self.dir}/escaped", tarfile.REGTYPE, "leads outside"),
            ("ptscope-bundle/../../escaped", tarfile.REGTYPE, "leads outside"),
            ("..", tarfile.DIRTYPE, "leads outside"),
            ("link", tarfile.SYMTYPE, "a link"),
            ("link", tarfile.LNKTYPE, "a link"),
            ("pipe", tarfile.FIFOTYPE, "special file"),
            ("./ptscope-bundle//perf.data", tarfile.REGTYPE, "perf.data twice"),
            ("other/manifest.txt", tarfile.REGTYPE, "both"),
            ("long" * 300, tarfile.REGTYPE, "1024 bytes"),
        ]:
            with self.subTest(name[:40], kind=kind):
                header = tarfile.TarInfo(name)
                header.type = kind
                header.linkname = "perf.data" if phrase == "a link" else ""
                self.rewrite(members, header)
                self.assert_bundle_refused(phrase)
                self.assertFalse((self.dir / "escaped").exists())

    def test_the_manifest_names_members_and_no_other_files(self):
        members = self.members()
        for path in f"{self.dir}/program", "../../program", "program":
            edited = members[MANIFEST].replace(b"files/2-program", path.encode())
            self.rewrite({**members, MANIFEST: edited})
            self.assertIn(b"not in the bundle", self.ptscope("script", "-i", self.bundle).stderr)

    def test_manifests(self):
        members = self.members()
        manifest = members.pop(MANIFEST)
        self.rewrite({**members, MANIFEST: manifest.replace(b"\n", b"\r\n") + b"new\ta\tb\tc\td"})
        self.assert_reads(self.bundle)
        for edited, phrase in [
            (manifest.replace(b"bundle 1", b"bundle 2"), "version is 2"),
            (b"", "not a bundle's"),
            (manifest + b"code\n", "malformed"),
            (manifest + b"code\t\\x1\t\t\n", "malformed"),
            (manifest + b"recording\tdata\t\tother\n", "twice"),
            (b"ptscope bundle 1\n", "no recording"),
        ]:
            with self.subTest(phrase):
                self.rewrite({**members, MANIFEST: edited})
                self.assert_bundle_refused(phrase)
        self.rewrite(members)
        self.assert_bundle_refused("no manifest.txt")

    def test_a_compressed_recording_is_no_bundle(self):
        self.bundle.write_bytes(gzip.compress((self.dir / "perf.data").read_bytes()))
        self.assert_bundle_refused("decompress")

    def test_only_one_layer_of_compression_is_undone(self):
        self.bundle.write_bytes(gzip.compress(gzip.compress(self.bundle.read_bytes())))
        self.assert_bundle_refused("does not start a tar archive")

    def test_expansion_is_bounded(self):
        huge = tarfile.TarInfo("huge")
        huge.size = 1 << 40
        self.bundle.write_bytes(gzip.compress(huge.tobuf() + bytes(1 << 20)))
        self.assert_bundle_refused("unpacks to over 256 MiB")

    def test_a_cut_bundle_gives_what_is_intact(self):
        whole = self.bundle.read_bytes()
        self.bundle.write_bytes(whole[:whole.index(b"\x7fELF") + 100])
        done = self.ptscope("script", "-i", self.bundle, "--show-mmap-events", *INSTRUCTIONS)
        self.assertIn(b"lacks files/2-program", done.stderr)
        self.assertIn(b"PERF_RECORD_MMAP2", done.stdout)
        self.assertNotIn(b"main", done.stdout)

    def test_it_is_private_and_appears_whole_or_not_at_all(self):
        def fill_disk():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
        self.assertEqual(self.bundle.stat().st_mode & 0o777, 0o600)
        before = self.bundle.read_bytes()
        for path in self.bundle, self.outside / "new.tar.gz":
            self.assert_refused(["bundle", "-o", path], "File too large", preexec_fn=fill_disk)
        self.assertEqual(list(self.outside.iterdir()), [self.bundle])
        self.assertEqual(self.bundle.read_bytes(), before)
        self.assert_refused(["bundle", "-o", "/dev/full"], "No space")

    def test_mistakes(self):
        self.assert_refused(["bundle"], "-o FILE")
        self.assert_refused(["bundle", "-o", "perf.data"], "is a recording")
        self.assert_refused(["bundle", "-i", "none", "-o", "new"], "none", "No such file")
        self.assertFalse((self.dir / "new").exists())
