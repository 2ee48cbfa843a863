"""The first inputs of each target, made by the tests' own generators."""

import gzip
import re
import struct
import subprocess
from functools import cached_property

import test_event_attrs
import test_formats
from harness import PTSCOPE, ROOT
from mock_kernel import sysfs
from ptgen import image, perfdata
from ptgen.generate import generate
from ptgen.scenario import USER_TEXT, Scenario

SCENARIOS = ROOT / "tests/scenarios"
GENERATED_SEEDS = range(4)
BUNDLED_SCENARIOS = ["flow/returns", "system/jitdump", "system/kernel-module", "system/vmlinux"]
PARTIAL_QUESTIONS = ["profile", "profile --by line", "profile --callers {function}",
                     "latency --compare {function}", "export --format pprof",
                     "export --format callgrind"]
CHECKSUM_SIZE = 8
CONFIGS = [
    "[intel-pt]\n\ttsc_art_ratio = 188:2\n\tmax_nonturbo_ratio = 0x18\n\tmax-loops = 1k\n",
    "\ufeff# a comment\r\n[Intel-PT] mispred-all\r\ncache-divisor = 010 ; another\r\n",
    '[report "a.b"]\nsort_order = "comm, \\"dso\\"" \\\n sym\\t\n[buildid]\ndir\n[broken\n= 1',
]


def data_file(folder):
    path = folder / "perf.data"
    return (path / "data" if path.is_dir() else path).read_bytes()


def trace_of(recording):
    """The payloads of a perf.data's AUXTRACE records, joined."""
    position, size = struct.unpack_from("<QQ", recording, 40)
    end, trace = position + size, b""
    while position < end:
        kind, _, length, payload = struct.unpack_from("<IHHQ", recording, position)
        position += length
        if kind == perfdata.RECORD_AUXTRACE:
            trace += recording[position:position + payload]
            position += payload
    return trace


def output_of(folder, *arguments):
    done = subprocess.run([PTSCOPE, *arguments], cwd=folder, env={"HOME": folder}, check=False,
                          stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise ValueError(f"{' '.join(arguments)} failed in {folder}: {done.stderr.decode()}")
    return done.stdout


def add_debug_info(program):
    """Makes a debug file with a line for each byte of code, and links the program to it."""
    source, debug = program.with_suffix(".s"), program.with_suffix(".debug")
    source.write_text("main:\n" + "nop\n" * 40)
    image.run("as", "--gdwarf-4", "-o", program.with_suffix(".o"), source)
    image.run("ld", f"-Ttext={USER_TEXT:#x}", "-e0", "-o", debug, program.with_suffix(".o"))
    image.run("objcopy", "--only-keep-debug", debug)
    image.run("objcopy", f"--add-gnu-debuglink={debug}", program)


def with_choices(inputs, count):
    """Each input several times, with the byte that picks a command after it."""
    return [data + bytes([(count * number + extra) % 256])
            for number, data in enumerate(inputs) for extra in range(count)]


class Seeds:
    """Has a method for each target. The files that inputs refer to are left in `folder`."""

    def __init__(self, folder, stride):
        """Only one scenario in `stride` is used."""
        self._folder, self._stride = folder, stride
        pmus = {"intel_pt": sysfs.pt_pmu(), "cpu": sysfs.core_pmu()}
        # Left to itself, libpfm4 probes the machine for each unknown name, which is slow.
        self.environment = {"PTSCOPE_FUZZ_FIXTURES": folder, "LIBPFM_FORCE_PMU": "ix86arch",
                            "SYSFS_PATH": sysfs.write_sysfs(folder / "sys", **pmus),
                            "TRACEFS_PATH": sysfs.write_tracefs(folder / "tracing")}

    def _new_folder(self, name):
        (self._folder / name).mkdir()
        return self._folder / name

    def _scenario(self, path, name):
        return Scenario(path.read_text(), self._new_folder(name))

    @cached_property
    def _scenarios(self):
        paths = sorted(SCENARIOS.glob("*/*.scenario"))
        return [self._scenario(path, str(number))
                for number, path in enumerate(paths[::self._stride])]

    @cached_property
    def _recordings(self):
        folders = [scenario.folder for scenario in self._scenarios]
        for seed in GENERATED_SEEDS[::self._stride]:
            folders.append(self._new_folder(f"generated-{seed}"))
            generate(seed, folders[-1])
        return [data_file(folder) for folder in folders]

    def bundle(self):
        folders = [self._scenario(SCENARIOS / f"{name}.scenario", f"bundle-{number}").folder
                   for number, name in enumerate(BUNDLED_SCENARIOS)]
        add_debug_info(folders[0] / "program")
        bundles = [output_of(folder, "bundle", "-q", "-o", "-") for folder in folders]
        return with_choices([*bundles, gzip.compress(bundles[0], mtime=0)], 20)

    def config(self):
        return [text.encode() for text in CONFIGS]

    def events(self):
        return [text.encode() for text in test_event_attrs.EVENTS + test_event_attrs.TRACES]

    def flow(self):
        inputs = []
        for number, scenario in enumerate(self._scenarios):
            program = scenario.images.get("program")
            if program and program.start == USER_TEXT:
                rest = program.code + trace_of(data_file(scenario.folder))
                inputs += [struct.pack("<3BH", machine, 0, view % 256, len(program.code)) + rest
                           for machine, view in ((0, 1), (number % 256, number))]
        return inputs

    def jitdump(self):
        scenario = self._scenario(SCENARIOS / "system/jitdump.scenario", "jit")
        path = scenario.folder / "jit-100.dump"
        dump = path.read_bytes()
        path.unlink()
        return with_choices([dump], 24)

    def packets(self):
        return [trace_of(recording) for recording in self._recordings]

    def partial(self):
        inputs = []
        for seed in GENERATED_SEEDS[::self._stride]:
            folder = self._new_folder(f"partial-{seed}")
            generate(seed, folder)
            names = re.findall(rb'"name": *"(\w+)"', output_of(folder, "profile", "--json"))
            for question in PARTIAL_QUESTIONS:
                words = question.format(function=names[0].decode()).split()
                shards = [output_of(folder, *words, "--shard", shard, "--partial", "-")
                          for shard in ("1/2", "2/2")]
                inputs.append(b"".join(shard[:-CHECKSUM_SIZE] for shard in shards))
        return with_choices(inputs, 2)

    def perfdata(self):
        forms = [test_formats.Recording(order) for order in "<>"]
        forms += [test_formats.Recording().compress(kind) for kind in (81, 83)]
        others = [data for form in forms for data in (form.file(), form.pipe())]
        return with_choices(self._recordings, 3) + with_choices(others, 8)


TARGETS = [name for name in vars(Seeds) if not name.startswith("_")]
