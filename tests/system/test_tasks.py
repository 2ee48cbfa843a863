"""Threads, names and mappings through time are perf's, whatever order the records come in."""

import random

from harness import SANITIZED
from ptgen.recording import IDLE, Task
from samples import BASE, MAIN, SampleCase, Samples, dsos, function, names

PAGE = 4096
MISC_EXEC = 0x2000  # on a COMM, an exec; on a FORK, one that perf made up


class Tasks(SampleCase):
    def random_history(self, samples, generator, library):
        """Forks and mappings among a few tids, so that they are reused and records seem lost."""
        first = MAIN.pid + 10 * samples.time
        tasks = [Task(first, first)]
        for _ in range(200):
            task, action = generator.choice(tasks), generator.random()
            if action < 0.1:
                tid = generator.choice([t for t in range(first + 1, first + 8) if t not in task])
                child = Task(generator.choice([tid, task.pid]), tid)
                tasks = [other for other in tasks if other.tid != tid] + [child]
                if generator.random() < 0.9:
                    samples.fork(task, child, MISC_EXEC if generator.random() < 0.2 else 0)
            elif action < 0.2:
                samples.comm(f"name{samples.time}", task, generator.choice([0, MISC_EXEC]))
            elif action < 0.23:
                samples.exit(task)
            elif action < 0.5:
                path = generator.choice([library, library, "//anon", f"/gone/{samples.time}"])
                # Anonymous code inside a program's is its moved text to ptscope, but not to perf.
                pages = 8 if path == "//anon" else generator.randrange(1, 8)
                samples.mmap(path, BASE + PAGE * generator.randrange(16),
                             PAGE * pages, PAGE * generator.randrange(4), task,
                             protection=generator.choice([3, 5]))
            else:
                samples.at([BASE + generator.randrange(20 * PAGE)], task)

    def test_random_histories(self):
        source = "".join(function(f"f{number}", 1024) for number in range(36))
        library = self.assemble("library", source, "-e0")
        samples = Samples()
        for seed in range(20 if SANITIZED else 200):
            self.random_history(samples, random.Random(seed), library)
        self.assertGreater(len(set(names(self.compare(samples)))), 30)

    def test_idle_and_nameless_threads(self):
        samples = Samples()
        samples.at([BASE], IDLE)
        samples.at([BASE], MAIN)
        self.assertEqual([line.split()[0] for line in self.compare(samples).splitlines()],
                         ["swapper", f":{MAIN.tid}"])

    def test_thread_joins_its_process_once_its_pid_is_known(self):
        samples = Samples()
        samples.mmap("/gone", BASE, PAGE)
        for pid in (-1, MAIN.pid, -1):
            samples.at([BASE], Task(pid, MAIN.tid + 1))
        self.assertEqual(dsos(self.compare(samples)), ["[unknown]", "/gone", "/gone"])

    def test_many_forks_of_a_large_space(self):
        """Copying the mappings at each fork, or visiting those that one covers, would never end."""
        mappings, children = (10000, 1000) if SANITIZED else (100000, 10000)
        samples = Samples()
        for number in range(mappings):
            samples.mmap(f"/gone/{number}", BASE + number * PAGE, PAGE)
        for number in range(children):
            child = Task(MAIN.pid + 1 + number, MAIN.pid + 1 + number)
            samples.fork(MAIN, child)
            samples.mmap("/cover", BASE + (number + 1) * PAGE, mappings * PAGE, task=child)
            samples.at([BASE + number * PAGE, BASE + (number + 1) * PAGE], child)
        self.assertEqual(dsos(self.ours(samples)),
                         [name for n in range(children) for name in (f"/gone/{n}", "/cover")])
