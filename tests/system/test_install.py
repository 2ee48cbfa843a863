"""The installed tree, once moved: the program, the manual, completion, and the library's users."""

import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import BUILD, ROOT, SANITIZED
from tracing import TracingCase

HEADER = ROOT / "include/ptscope/ptscope.h"


def as_a_path(folder):
    """A pattern by which a checkout in /repo is not found in "perf/report"."""
    return rf"(?:(?<![\w./}})-])|(?<=-[IL])){re.escape(str(folder))}(?![\w.-])"


@unittest.skipIf(SANITIZED, "a sanitized library links only with sanitized programs")
class Installed(TracingCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="ptscope-")
        cls.addClassCleanup(scratch.cleanup)
        first = Path(scratch.name) / "first"
        subprocess.run(["cmake", "--install", BUILD, "--prefix", first], check=True,
                       stdout=subprocess.DEVNULL)
        cls.prefix = first.rename(first.with_name("moved"))
        cls.libraries = next(cls.prefix.rglob("libptscope.a")).parent

    def ptscope(self, *arguments, **options):
        return self.execute(self.prefix / "bin/ptscope", *arguments, **options)

    def text(self, *command, **options):
        return self.execute(*command, **options).stdout.decode()

    def commands(self):
        return self.ptscope("--list-cmds").stdout.decode().split()

    def check_examples(self, calls, count, **options):
        self.record("ls", "/")
        listed = self.ptscope("script", "--itrace=b", "--ns", "-F", "tid,time,flags,ip,addr,sym")
        branches = listed.stdout.decode().splitlines()
        # Calls, system calls, and either at the trace's end.
        call = re.compile(r" *(\d+) +(\d+)\.(\d+): +(?:tr end +)?(?:call|syscall|async) +"
                          r"(\w+) .* => +(\w+) (.*)")
        expected = "".join(f"{found[1]} {int(found[2] + found[3])} {' '.join(found.groups()[3:])}\n"
                           for found in map(call.fullmatch, branches) if found)
        self.assertGreater(expected.count("\n"), 100)
        self.assert_same_text(self.text(calls, **options), expected)

        ran = self.ptscope("script", "--itrace=i1i", "-F", "tid").stdout.count(b"\n")
        self.assertEqual(self.text(count, **options),
                         f"{ran} instructions, {len(branches)} branches, 0 errors\n")

    def test_the_examples_through_find_package(self):
        self.execute("cmake", "-S", self.prefix / "share/doc/ptscope/examples", "-B", "build",
                     "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.execute("cmake", "--build", "build")
        self.assertIn(str(self.libraries), self.text("ldd", "build/calls"))
        self.assertNotIn("libptscope", self.text("ldd", "build/count"))
        self.check_examples("build/calls", "build/count")

    def flags(self, *options):
        return shlex.split(self.text("pkg-config", "--cflags", "--libs", *options, "ptscope",
                                     env={"PKG_CONFIG_PATH": str(self.libraries / "pkgconfig")}))

    def test_the_examples_through_pkg_config(self):
        static = [flag.replace("-lptscope", "-l:libptscope.a") for flag in self.flags("--static")]
        for name, flags in ("calls", self.flags()), ("count", static):
            self.execute("gcc", "-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror",
                         ROOT / f"examples/{name}.c", "-o", name, *flags)
        self.check_examples("./calls", "./count", env={"LD_LIBRARY_PATH": str(self.libraries)})

    def test_the_header_is_cxx_too(self):
        (self.dir / "main.cc").write_text(
            "#include <ptscope/ptscope.h>\n#include <ptscope/ptscope.h>\n#include <stdio.h>\n"
            "int main() { puts(ptscope_version()); }\n")
        self.execute("g++", "-std=c++11", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror",
                     "main.cc", *self.flags(), f"-Wl,-rpath,{self.libraries}")
        self.assertEqual("ptscope version " + self.text("./a.out"),
                         self.ptscope("version").stdout.decode())

    def symbols_of(self, library, *options):
        return set(self.text("nm", "--format=just-symbols", *options,
                             self.libraries / library).split())

    def test_only_the_header_s_functions_are_exported(self):
        declared = set(re.findall(r"\b(ptscope_\w+)\(", HEADER.read_text()))
        self.assertEqual(self.symbols_of("libptscope.a", "-g", "--defined-only"), declared)
        self.assertEqual(self.symbols_of("libptscope.so", "-D", "--defined-only"),
                         {"PTSCOPE_1", *(f"{name}@@PTSCOPE_1" for name in declared)})
        self.assertIn("[libptscope.so.1]", self.text("readelf", "-d",
                                                     self.libraries / "libptscope.so"))

    def test_the_library_cannot_print_or_exit(self):
        used = self.symbols_of("libptscope.a", "-u")
        self.assertIn("malloc", used)
        self.assertEqual(used & {"stdout", "stderr", "printf", "puts", "perror", "exit", "_exit",
                                 "abort", "fork", "setenv", "chdir"}, set())

    def test_nothing_names_the_place_of_the_build(self):
        for path in *self.libraries.glob("*/**/*.*"), *self.prefix.glob("share/man/*/*"):
            for place in BUILD, ROOT, self.prefix.with_name("first"):
                self.assertNotRegex(path.read_text(), as_a_path(place), path)
        for path in self.prefix / "bin/ptscope", self.libraries / "libptscope.so":
            self.assertNotRegex(self.text("readelf", "-d", path), "RPATH|RUNPATH")

    def test_each_command_has_a_man_page(self):
        self.need("lowdown")
        pages = {path.name: path.read_text() for path in self.prefix.glob("share/man/*/*")}
        self.assertEqual(len(pages), len([*ROOT.glob("docs/**/*.md")]))
        self.assertLessEqual({"ptscope.1", "libptscope.3", "ptscope-formats.7"}, set(pages))
        for command in set(self.commands()) - {"help"}:
            page = pages[f"ptscope-{command}.1"].replace("\\-", "-")
            title = (ROOT / f"docs/commands/{command}.md").read_text().partition("\n")[0]
            self.assertIn(f"NAME\n.LP\nptscope-{command} - {title.partition(': ')[2]}\n",
                          page.replace("\\(aq", "'").replace("\\(cq", "'"))
            self.assertRegex(page, f"SYNOPSIS\n.LP\n.RS 4\n.EX\nptscope {command}")
            self.assertIn(f"ptscope-{command}\\fR(1)", pages["ptscope.1"].replace("\\-", "-"))
        for name, page in pages.items():
            self.assertNotRegex(page, r"\.md\\fR>|\n\.TS\n", name)

    def complete_in_bash(self, *words):
        script = ('source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
                  '$(complete -p ptscope | sed "s/.*-F //; s/ .*//"); echo "${COMPREPLY[@]}"')
        return self.text("bash", "-c", script, "bash",
                         self.prefix / "share/bash-completion/completions/ptscope", "ptscope",
                         *words, env=self.path()).split()

    def complete_in_zsh(self, *words):
        """Runs the function with stand-ins for zsh's helpers, which print what they are offered."""
        script = ('fpath=($1); shift; words=("$@"); CURRENT=$#; PREFIX=$words[-1]; '
                  '_describe() { print -- ${(M)${(P)2}:#$PREFIX*} }; compset() { false }; '
                  '_files() {}; _directories() {}; _normal() {}; autoload _ptscope; _ptscope')
        return self.text(self.need("zsh"), "-fc", script, "zsh",
                         self.prefix / "share/zsh/site-functions", "ptscope", *words,
                         env=self.path()).split()

    def path(self):
        return {"PATH": f"{self.prefix}/bin:{os.environ['PATH']}"}

    def check_completion(self, complete):
        self.assertEqual(complete(""), self.commands())
        self.assertEqual(complete("--no-pager", "--buildid-dir", "x", "scr"), ["script"])
        self.assertEqual(complete("help", "inj"), ["inject"])
        self.assertEqual(complete("--b"), ["--buildid-dir"])
        self.assertEqual(complete("script", "-i", "x", "--call"),
                         ["--call-ret-trace", "--call-trace"])
        for words in (["--buildid-dir", ""], ["script", "-i", ""], ["script", "--stitch"],
                      ["record", "--", "ls", "--"], ["nonsense", "--"]):
            self.assertEqual(complete(*words), [], words)

    def test_completion_in_bash(self):
        self.check_completion(self.complete_in_bash)

    def test_completion_in_zsh(self):
        self.check_completion(self.complete_in_zsh)


@unittest.skipIf(SANITIZED, "it compiles nothing of ours")
class InsideAnotherProject(TracingCase):
    def test_only_the_library_is_added_and_no_setting_changes(self):
        (self.dir / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.21)
            project(parent VERSION 7 LANGUAGES C)
            function(describe file)
              get_cmake_property(names VARIABLES)
              list(FILTER names INCLUDE REGEX "^(CMAKE|BUILD|CPACK)_")
              list(FILTER names EXCLUDE REGEX "^CMAKE_(CURRENT_FUNCTION|HAVE_LIBC_PTHREAD|MATCH)")
              list(REMOVE_DUPLICATES names)
              foreach(name ${{names}})
                file(APPEND ${{file}} "${{name}}=${{${{name}}}}\\n")
              endforeach()
            endfunction()
            describe(before)
            add_subdirectory("{ROOT}" ptscope)
            describe(after)
            add_executable(calls "{ROOT}/examples/calls.c")
            target_link_libraries(calls ptscope::ptscope)
            """)
        self.execute("cmake", "-S", ".", "-B", "build", "-G", "Ninja")
        self.assert_same_text((self.dir / "after").read_text(), (self.dir / "before").read_text())
        self.assertFalse((self.dir / "build/compile_commands.json").exists())
        self.assertNotIn("cmocka", (self.dir / "build/CMakeCache.txt").read_text().lower())
        self.execute("cmake", "--install", "build", "--prefix", "installed")
        self.assertFalse((self.dir / "installed").exists())

        plan = self.execute("ninja", "-C", "build", "-t", "commands").stdout.decode()
        self.assertNotRegex(re.sub(as_a_path(ROOT), "", plan), "/(tests|tracer|bench|cli)/")
        self.assertRegex(plan, r" -O2 .*/decode/")
        self.assertNotRegex(re.search(r".* -c .*/calls\.c", plan)[0], " -(W|D|O|std|f)")
