"""Processes, their scheduling and their sideband.

A decoder places sideband by time, which a trace shows only now and then. So that there is one
right answer, the model lingers around each record that changes how the trace reads.
"""

from dataclasses import dataclass, field

from .. import image, perfdata
from ..recording import IDLE, Moment, Task
from .clock import Clock
from .cpu import Cpu, Untraced
from .pebs import Pebs
from .program import Executable, Kernel, Program
from .tracer import Tracer

EXECUTABLE_TEXT, LIBRARY_TEXT = 0x401000, 0x1000
MAX_THREADS, MAX_CALL_DEPTH, MAX_INSTRUCTIONS = 10, 8, 12000
# Decoders round: to nanoseconds and back, and a large TSC to a double.
ROUNDING_TICKS = 48


@dataclass(eq=False)
class Thread:
    task: Task
    maps: dict  # programs by their address; the threads of a process share it
    kernel_stack: list
    frames: list = field(default_factory=list)  # what each entry to the kernel interrupted
    user_stack: list = field(default_factory=list)
    ip: int = 0
    dive: int = 0  # the recursive calls still to make
    ready_at: int = 0
    exited: bool = False

    def stack(self, ip):
        return self.kernel_stack if ip >> 63 else self.user_stack


class System:
    def __init__(self, rng, plan, recording, folder):
        self._rng, self._plan, self._recording = rng, plan, recording
        self._follows_tasks = plan.setup.switches in ("none", "task")
        self._build_programs(folder)
        self._add_events()
        self._filter = self._choose_filter() if "filter" in plan else None
        self.tracers = {}
        self.threads, self._runnable = [], []
        for tid in plan.first_tids:
            self._start_first_thread(tid)
        self.cpus = [self._start_cpu(number) for number in range(plan.setup.cpus)]

    # Setting up.

    def _build_programs(self, folder):
        def build(kind, name, start):
            return kind(self._rng, self._plan, name).write().build(folder, start)

        self.kernel = build(Kernel, "kernel", image.KERNEL_TEXT)
        self._executables = [build(Executable, name, EXECUTABLE_TEXT)
                             for name in ("alpha", "beta")[:1 + ("exec" in self._plan)]]
        self._libraries = [build(Program, name, LIBRARY_TEXT)
                           for name in ("libone", "libtwo")[:1 + ("remap" in self._plan)]]

    def _add_events(self):
        def add(name, config, fields, **attributes):
            return self._recording.add_event(name, perfdata.TYPE_HARDWARE, config, fields,
                                             period=10007, **attributes)

        plan = self._plan
        self.pebs = Pebs(self._rng, plan, self._recording) if "pebs" in plan else None
        self._plain_event = add("cycles", 0, {"period"}) if "samples" in plan else None
        self.sampled_event = None
        if "aux_samples" in plan:
            self.sampled_event = add("branch-misses", 5, {"period", "aux"},
                                     aux_sample_size=plan.window_bytes)

    def _choose_filter(self):
        """Returns the offsets of some of the first executable's functions."""
        program = self._executables[0]
        edges = ["main", *program.functions, "alpha_recurse"]
        first = self._rng.randrange(3)
        start, end = map(program.offset, (edges[first], self._rng.choice(edges[first + 2:])))
        self._plan.setup.filter = (f"filter {program.image.offset + start:#x}/{end - start:#x}"
                                   f"@{program.image.path}")
        return range(start, end)

    def _new_thread(self, task, maps, ip):
        thread = Thread(task, maps, [self.kernel.image.labels["ret_from_fork"]], [(ip, True)])
        self.threads.append(thread)
        self._runnable.append(thread)
        return thread

    def _map(self, moment, maps, start, program):
        maps[start] = program
        self._recording.mmap(moment, program.image.path, start, program.image.size,
                             program.image.offset)

    def _load(self, moment, maps, executable):
        maps.clear()
        self._recording.comm(moment, executable.image.path.name, exec=bool(moment.tsc))
        self._map(moment, maps, EXECUTABLE_TEXT, executable)
        self._map(moment, maps, 0x7f0000000000 + (self._rng.getrandbits(20) << 16),
                  self._libraries[0])

    def _start_first_thread(self, tid):
        if self.threads and self._rng.random() < 0.5:
            leader = self.threads[0]
            thread = self._new_thread(Task(leader.task.pid, tid), leader.maps, EXECUTABLE_TEXT)
            self._recording.comm(Moment(0, 0, thread.task), f"worker {tid}")
        else:
            thread = self._new_thread(Task(tid, tid), {}, EXECUTABLE_TEXT)
            self._load(Moment(0, 0, thread.task), thread.maps, self._executables[0])

    def _start_cpu(self, number):
        delay = 0 if "lockstep" in self._plan else self._rng.randrange(2000)
        clock = Clock(self._plan.setup, self._plan.first_tsc + delay)
        idle = Thread(IDLE, {}, [], ip=self.kernel.image.labels["do_idle"])
        cpu = Cpu(self._rng, self._plan, self, number, clock, idle)
        if not self._follows_tasks:
            self._enable(cpu)
        return cpu

    def run(self):
        for _ in range(MAX_INSTRUCTIONS):
            min(self.cpus, key=lambda cpu: cpu.clock.tsc).step()
            if sum(len(tracer.truth) for tracer in self.tracers.values()) >= self._plan.steps:
                break
        for cpu in self.cpus:
            while cpu.in_transaction or self.fetch(cpu.thread)[0].atomic:
                cpu.step()
            cpu.tracer.end_gap(cpu.thread.ip)
            self._disable(cpu)

        self.last_tsc = max(cpu.clock.latest_guess() for cpu in self.cpus)
        for key, tracer in self.tracers.items():
            task = next((thread.task for thread in self.threads if thread.task.tid == key), IDLE)
            tracer.cut(Moment(self.last_tsc, key if task == IDLE else 0, task), EXECUTABLE_TEXT)
        for thread in self.threads:
            if not thread.exited and self._rng.random() < 0.7:
                self._recording.exit(Moment(self.last_tsc + 100, 0, thread.task))

    # A CPU calls the methods below.

    def _locate(self, thread, ip):
        if ip >> 63:
            return self.kernel, image.KERNEL_TEXT
        start = max(start for start in thread.maps if start <= ip)
        return thread.maps[start], start

    def fetch(self, thread):
        """The thread's next instruction, and the address of the program that holds it."""
        program, start = self._locate(thread, thread.ip)
        return program.instructions[thread.ip - start], start

    def is_traced(self, thread, ip):
        if ip >> 63:
            return self._plan.setup.kernel
        program, start = self._locate(thread, ip)
        return not self._filter or program is self._executables[0] and ip - start in self._filter

    def choose_function(self, thread, ip):
        maps = {image.KERNEL_TEXT: self.kernel} if ip >> 63 else thread.maps
        start, program = self._rng.choice(list(maps.items()))
        deep = ip >> 63 or len(thread.user_stack) > MAX_CALL_DEPTH
        return start + program.offset(self._rng.choice(program.functions[-1 if deep else 0:]))

    def sample(self, moment, ip):
        self._recording.sample(moment, self._plain_event, ip)

    # Tracing and time.

    def _enable(self, cpu):
        key = cpu.thread.task.tid if self._plan.setup.threads else cpu.number
        if key not in self.tracers:
            self.tracers[key] = Tracer(self._rng, self._plan)
            self._recording.itrace_start(cpu.now())
            if self.pebs:
                self.pebs.announce(cpu.now())
        cpu.spend(cpu.clock.cycles_until(cpu.clock.tsc + ROUNDING_TICKS))
        cpu.tracer = self.tracers[key]
        cpu.tracer.enable(cpu, cpu.thread.ip)

    def _disable(self, cpu):
        cpu.tracer.disable(cpu.thread.ip)
        cpu.tracer = Untraced()

    def _outlast_guesses(self, cpu):
        """Waits until all trace so far must seem to be older than the next record."""
        if self._plan.flaw != "hasty":
            cpu.spend(cpu.clock.cycles_until(cpu.clock.latest_guess()))

    def _show_time(self, cpu):
        """Waits until all further trace must seem to be newer than the last record."""
        if self._plan.flaw == "hasty":
            return
        cpu.spend(cpu.clock.cycles_until(cpu.clock.tsc + ROUNDING_TICKS))
        if "mtc" in self._plan:
            cpu.spend(cpu.clock.cycles_until_mtc())
        else:
            cpu.tracer.psb(cpu.thread.ip)

    # Scheduling.

    def choose_successor(self, cpu):
        thread = cpu.thread
        if len(thread.frames) > 1 or not thread.exited and self._rng.random() < 0.4:
            return thread
        ready = [other for other in self._runnable if other.ready_at <= cpu.clock.tsc]
        if ready:
            successor = self._rng.choice(ready)
            self._runnable.remove(successor)
            return successor
        return cpu.idle if thread.exited or self._rng.random() < 0.3 else thread

    def switch_out(self, cpu):
        if self._follows_tasks:
            self._disable(cpu)
        self._outlast_guesses(cpu)
        self._recording.switch_out(cpu.now(), cpu.successor.task)

    def switch_in(self, cpu):
        previous = cpu.previous
        cpu.spend(ROUNDING_TICKS)
        if previous.task != IDLE and not previous.exited:
            previous.ready_at = cpu.clock.latest_guess()
            self._runnable.append(previous)
        self._recording.switch_in(cpu.now(), previous.task)
        if self._follows_tasks:
            if cpu.thread.task != IDLE:
                self._enable(cpu)
        else:
            self._show_time(cpu)

    # System calls.

    def serve_syscall(self, cpu):
        thread, plan = cpu.thread, self._plan
        living = [other for other in self.threads if not other.exited]
        alone = sum(other.maps is thread.maps for other in living) == 1
        in_library = any(ip >> 32 for ip in (thread.frames[0][0], *thread.user_stack))
        possible = {self._fork: "fork" in plan and len(self.threads) < MAX_THREADS,
                    self._exit: "fork" in plan and len(living) > 2,
                    self._exec: "exec" in plan and alone and thread.task.pid == thread.task.tid,
                    self._remap: "remap" in plan and alone and not in_library,
                    self._rename: "timeless" not in plan}
        call = self._rng.choice(list(possible))
        if possible[call] and self._rng.random() < 0.6:
            self._outlast_guesses(cpu)
            call(cpu.now(), thread)
            self._show_time(cpu)

    def _fork(self, moment, parent):
        tid = self.threads[-1].task.tid + 1
        if self._rng.random() < 0.5:
            child = self._new_thread(Task(parent.task.pid, tid), parent.maps, EXECUTABLE_TEXT)
        else:
            child = self._new_thread(Task(tid, tid), dict(parent.maps), parent.frames[0][0])
            child.user_stack = list(parent.user_stack)
        child.ready_at = moment.tsc + ROUNDING_TICKS
        self._recording.fork(moment, child.task)

    def _exit(self, moment, thread):
        thread.exited = True
        self._recording.exit(moment)

    def _exec(self, moment, thread):
        self._load(moment, thread.maps, self._rng.choice(self._executables))
        thread.frames[0] = EXECUTABLE_TEXT, True
        thread.user_stack.clear()

    def _remap(self, moment, thread):
        start = max(thread.maps)
        other = next(library for library in self._libraries if library is not thread.maps[start])
        self._map(moment, thread.maps, start, other)

    def _rename(self, moment, _):
        self._recording.comm(moment, f"named-{self._rng.randrange(100)}")
