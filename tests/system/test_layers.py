"""The check of the folders' layering accepts our tree, and refuses each kind of wrong include."""

from harness import ROOT, Case


class Layers(Case):
    def check(self, includes, status):
        """Checks a tree in which each file includes the listed headers. Returns the complaints."""
        for name, headers in includes.items():
            path = self.dir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f'#include "{header}"\n' for header in headers))
        done = self.execute("cmake", f"-DSOURCE={self.dir}", "-P", ROOT / "cmake/CheckLayers.cmake",
                            status=status)
        return " ".join(done.stderr.decode().split())

    def test_our_tree(self):
        self.execute("cmake", "-P", ROOT / "cmake/CheckLayers.cmake")

    def test_two_ways_to_one_folder_are_no_cycle(self):
        self.check({"perf/a/a.c": ["perf/b/b.h", "perf/c/c.h", "base/vec.h"],
                    "perf/b/b.h": ["perf/c/c.h"], "perf/c/c.h": ["perf/c/d.h"]}, 0)

    def test_a_cycle_of_subfolders(self):
        self.assertIn("perf/a -> perf/b -> perf/c -> perf/a",
                      self.check({"perf/a/a.c": ["perf/b/b.h"], "perf/b/b.c": ["perf/c/c.h"],
                                  "perf/c/c.c": ["perf/a/a.h"]}, 1))

    def test_a_cycle_with_the_parent(self):
        self.assertIn("perf/a -> perf",
                      self.check({"perf/top.c": ["perf/a/a.h"], "perf/a/a.c": ["perf/top.h"]}, 1))

    def test_a_later_layer(self):
        self.assertIn("src/base/vec.c may not include cli/cli.h",
                      self.check({"base/vec.c": ["cli/cli.h"]}, 1))

    def test_an_unknown_folder(self):
        self.assertIn("src/misc is not in the list", self.check({"misc/misc.c": []}, 1))
