"""From a seed: random programs, a run of them on a model of a machine, its recording and truth.

    plan      which features the seed has, and the recording's setup
    program   the random code
    system    processes, the scheduler and their sideband
    cpu       executes the code, with random outcomes and interruptions
    tracer    what one trace unit reports of that, and the truth that follows from it
    stream    the packets, and when they are sent
    delivery  how the streams reach the file
    commands  `script` command lines to try
"""

import random
from dataclasses import dataclass

from ..image import write_kcore
from ..recording import Recording
from . import commands, delivery
from .plan import Plan
from .system import System


@dataclass
class Generated:
    plan: Plan
    truth: dict  # for each CPU, or each thread of a per-thread recording, its list of Steps
    commands: list
    end_ns: int  # no decoder can rightly give an instruction a later time


def generate(seed, folder, flaw=None, spares_trace=False):
    """Leaves the recording in `folder` as perf.data, beside its programs.

    With a `flaw`, the truth can no longer be told from the recording. It is "hasty" for sideband
    that races with the trace and for TSCs that slip, or "damaged" for wrong bytes in the trace.
    `spares_trace` gives what the damaged recording was before its damage.
    """
    rng = random.Random(seed)
    plan = Plan(rng, flaw)
    recording = Recording(plan.setup)
    recording.file.round_length = rng.choice([0, 5, 40])
    recording.file.indexed = rng.random() < 0.8
    system = System(rng, plan, recording, folder)
    system.run()
    truth = {key: delivery.deliver(rng, plan, recording, tracer, system.sampled_event, spares_trace)
             for key, tracer in system.tracers.items()}

    path = folder / "perf.data"
    if plan.setup.kernel:
        kernel = system.kernel.image
        write_kcore(path / "kcore_dir", kernel)
        recording.kernel_mmap(kernel.start, kernel.size)
        path /= "data"
    recording.write(path)
    return Generated(plan, truth, commands.choose(rng, plan, system),
                     plan.setup.nanoseconds(system.last_tsc))
