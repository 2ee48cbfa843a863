"""The names of user-space addresses, and the files that they come from, are perf's."""

import os
import random
import shutil
from pathlib import Path

from harness import SANITIZED
from samples import BASE, SampleCase, Samples, function, names

BUILD_ID = "0123456789abcdef0123456789abcdef01234567"
TEXT = 0x1000  # the file offset at which ld puts the code of a small program


def probe(path, offsets, **mapping):
    samples = Samples()
    samples.mmap(path, BASE, 1 << 32, **mapping)
    samples.at(BASE + offset for offset in offsets)
    return samples


class RealBinaries(SampleCase):
    def check(self, path):
        """Tries each 16 bytes around the PLT, and addresses all over the rest."""
        if not path or not Path(path).is_file():
            self.skipTest(f"{path} is not installed")
        sections = self.execute("objdump", "-h", path).stdout.decode().splitlines()
        plts = [int(line.split()[5], 16) for line in sections if " .plt " in line]
        offsets = [plt + step for plt in plts for step in range(-64, 4096, 16)]
        size = Path(path).stat().st_size
        offsets += random.Random(1).sample(range(size), 2000 if SANITIZED else 10000)
        return set(names(self.compare(probe(os.path.realpath(path), offsets))))

    def from_gcc(self, option):
        return self.execute("g++", option).stdout.decode().strip()

    def test_libc(self):
        self.assertGreater(len(self.check(self.from_gcc("-print-file-name=libc.so.6"))), 500)

    def test_dynamic_linker(self):
        self.assertGreater(len(self.check("/lib64/ld-linux-x86-64.so.2")), 5)

    def test_cxx_library(self):
        self.require_reference_perf("prints the parameters of C++ functions")
        found = self.check(self.from_gcc("-print-file-name=libstdc++.so.6"))
        self.assertTrue(any(name.startswith("std::") for name in found))

    def test_compiler(self):
        self.require_reference_perf("prints the parameters of C++ functions")
        self.assertGreater(len(self.check(self.from_gcc("-print-prog-name=cc1"))), 500)

    def test_python(self):
        self.assertGreater(len(self.check("/usr/bin/python3")), 50)

    def test_stripped_program(self):
        self.assertIn("[unknown]", self.check(shutil.which("gzip")))

    def test_static_program(self):
        self.require_reference_perf("ends _init before the PLT")
        (self.dir / "main.c").write_text("int main(void) { return 0; }")
        self.execute("gcc", "-static", "-o", "static", "main.c")
        self.assertGreater(len(self.check(self.dir / "static")), 200)


def tangle(generator):
    """Symbols of every kind and binding that share addresses, overlap and nest."""
    lines = [f"call import{number}@PLT" for number in range(generator.randrange(12))]
    lines.append(".section .init,\"ax\"; .globl _init; .type _init,@function; _init: ret; .text")
    for number in range(generator.randrange(1, 150)):
        name = generator.choice(["", "_", "__", "SyS", "longer"]) + f"s{number}"
        lines += [generator.choice(["", f".globl {name}", f".weak {name}"]),
                  generator.choice(["", "", "", f".hidden {name}"]),
                  generator.choice(["", f".type {name},@function", f".type {name},@object"]),
                  f"{name}: .size {name},{generator.choice([0, 0, 1, 4, 8, 50, 300])}",
                  f".fill {generator.choice([0, 0, 1, 4])},1,0x90"]
    return "\n".join(lines)


class Choices(SampleCase):
    def test_overlapping_symbols(self):
        self.require_reference_perf("ends _init before the PLT")
        samples = Samples()
        for seed in range(8 if SANITIZED else 40):
            strip = ["--strip-all"] if seed % 4 == 0 else []
            path = self.assemble(f"tangle{seed}", tangle(random.Random(seed)), "-shared", *strip)
            samples.mmap(path, BASE, 1 << 20)
            samples.at(range(BASE + TEXT - 2, BASE + TEXT + 700))
        self.assertIn("import0@plt", names(self.compare(samples)))

    def named(self, symbols):
        path = self.assemble("program", "".join(map(function, symbols)), "-e0")
        return probe(path, range(TEXT, TEXT + 16 * len(symbols), 16))

    def test_demangling(self):
        self.require_reference_perf("prints the parameters of C++ functions")
        expected = {
            "_ZN5outer5inner4callEiPKc": "outer::inner::call",
            "_ZNSt6vectorIiSaIiEE9push_backERKi":
                "std::vector<int, std::allocator<int> >::push_back",
            "_Z4workv.cold": "work",
            "_ZThn8_N1A1fEv": "non-virtual thunk to A::f()",
            "_GLOBAL__sub_I_main": "_GLOBAL__sub_I_main",
            "_Znot_mangled": "_Znot_mangled",
            "_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE":
                "core::ptr::drop_in_place<u8>",
            "_RNvNtCs1234_7mycrate3foo3bar": "mycrate::foo::bar",
            "camlStdlib__List__map$2b_12": "Stdlib.List.map+_12",
            "caml_alloc": "caml_alloc",
            "Ljava/lang/String;indexOf([CILjava/lang/Object;)I":
                "java.lang.String.indexOf(char[], int, java.lang.Object)",
            "La/B;<init>([La/C;Z)V": "a.B<init>(a.C, boolean[])",
        }
        samples = self.named(expected)
        self.assertEqual(names(self.compare(samples)), list(expected.values()))
        self.assertEqual(names(self.compare(samples, "--no-demangle")), list(expected))

    def test_name_that_expands_without_bound_stays_mangled(self):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        name = "_Z1fI1pIiiE" + "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[1:]) + "Evv"
        self.assertEqual(names(self.ours(self.named([name]))), [name])

    def test_control_characters_are_escaped(self):
        path = self.assemble("pro\x1bgram", function("aXb"), "-e0")
        path.write_bytes(path.read_bytes().replace(b"aXb", b"a\nb"))
        samples = probe(path, [])
        samples.comm("co\x07mm")
        samples.at([BASE + TEXT])
        self.assertRegex(self.ours(samples), r"^ *co\\x07mm .* a\\x0ab\+0x0 \(.*pro\\x1bgram\)\n$")

    def test_damaged_files_do_no_harm(self):
        generator = random.Random(1)
        original = self.assemble("whole", tangle(generator), "-shared", "--build-id").read_bytes()
        samples = Samples()
        for number in range(300):
            data = bytearray(original)
            for _ in range(generator.randrange(1, 40)):
                # The headers and tables lie at the two ends.
                data[generator.randrange(-3000, 1000)] = generator.choice([0, 1, 0x7f, 0xff])
            (self.dir / f"damaged{number}").write_bytes(data[:-100] if number % 20 == 0 else data)
            samples.mmap(self.dir / f"damaged{number}", BASE, 1 << 20)
            samples.at([BASE + TEXT + 32, BASE + TEXT + 200])
        samples.write(self.dir / "perf.data")
        self.assertEqual(self.ptscope("script", "-F", "ip,sym").stdout.count(b"\n"), 600)


class Files(SampleCase):
    """A stripped library, whose local function is named only by the right debug file."""

    def setUp(self):
        super().setUp()
        self.full = self.link("full", "secret", BUILD_ID)
        self.library = self.dir / "lib" / "libx.so"
        self.library.parent.mkdir()
        self.execute("objcopy", "--only-keep-debug", self.full, "x.dbg")
        self.debug = self.dir / "x.dbg"
        self.execute("objcopy", "--strip-all", "--add-gnu-debuglink=x.dbg", self.full, self.library)
        self.debug = self.debug.rename(self.dir / "elsewhere")

    def link(self, name, local, build_id):
        source = function(local).replace(".globl", ".local") + function("public")
        return self.assemble(name, source, "-shared", f"--build-id=0x{build_id}")

    def found(self, *options, path=None, **mapping):
        samples = probe(path or self.library, [TEXT, TEXT + 16], **mapping)
        return names(self.compare(samples, *options))

    def test_debuglink(self):
        self.assertEqual(self.found(), ["[unknown]", "public"])
        for place in ("lib/x.dbg", "lib/.debug/x.dbg", "lib/.debug/libx.so"):
            with self.subTest(place):
                self.place(self.debug, place)
                self.assertEqual(self.found(), ["secret", "public"])
                (self.dir / place).unlink()

    def test_debug_file_of_another_build_is_ignored(self):
        self.place(self.link("other", "stale", "ab" * 20), "lib/x.dbg")
        self.assertEqual(self.found(), ["[unknown]", "public"])

    def test_symfs(self):
        recorded = "/usr/lib/libx.so"
        self.place(self.library, "root" + recorded)
        arguments = {"path": recorded, "build_id": BUILD_ID}
        self.assertEqual(self.found(**arguments), ["[unknown]", "[unknown]"])
        for place in (f"usr/lib/debug{recorded}.debug", f"usr/lib/debug{recorded}",
                      "usr/lib/debug/lib/libx.so", "usr/lib/x.dbg",
                      f"usr/lib/debug/.build-id/01/{BUILD_ID[2:]}.debug",
                      f".debug/.build-id/01/{BUILD_ID[2:]}/debug"):
            with self.subTest(place):
                self.place(self.debug, f"root/{place}")
                self.assertEqual(self.found("--symfs", "root", **arguments), ["secret", "public"])
                (self.dir / "root" / place).unlink()

    def test_cache_stands_in_for_a_changed_file(self):
        self.place(self.link("other", "stale", "ab" * 20), self.library)
        self.assertEqual(self.found(build_id=BUILD_ID), ["[unknown]", "[unknown]"])
        self.perf("buildid-cache", "--add", self.full)
        self.assertEqual(self.found(build_id=BUILD_ID), ["secret", "public"])

    def test_short_build_id_from_the_table(self):
        for recorded, expected in (("1234abcd" + "00" * 16, "short"), ("1234abce", "[unknown]")):
            samples = probe(self.link("short.so", "short", "1234abcd"), [TEXT])
            samples.build_ids[self.dir / "short.so", False] = recorded
            self.assertEqual(names(self.compare(samples)), [expected])

    def test_special_files_are_skipped(self):
        os.mkfifo(self.dir / "fifo")
        for path in (self.dir / "fifo", self.dir, "/dev/null"):
            self.assertEqual(names(self.ours(probe(path, [TEXT]))), ["[unknown]"])
