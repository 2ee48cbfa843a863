"""Random `script` command lines that make sense for a recording."""

COUNT = 5
PERIODS = ["", "0ns", "1i", "2i", "7i", "100i", "1t", "50t", "900t", "10ns", "300ns", "1us", "1ms"]
EXTRA_FIELDS = ["flags", "addr", "ipc", "insn", "insnlen", "callindent", "pid", "period"]
PEBS_FIELDS = ["addr", "weight", "data_src", "iregs", "brstack", "ins_lat"]
BRANCH_STACK_FIELDS = ["brstack", "brstacksym", "brstackoff"]


def some(rng, items, chance):
    return [item for item in items if rng.random() < chance]


def itrace_letters(rng, plan):
    letters = some(rng, "bxwpoI", 0.4) + some(rng, "crAZ", 0.1) + some(rng, "yT", 0.02)
    if rng.random() < 0.6:
        letters.append("i" + rng.choice(PERIODS))
    if rng.random() < 0.6:
        letters.append("e" + rng.choice(["", "", "-o", "-l"]))
    letters += some(rng, [rng.choice(["q", "qq"]), f"s{rng.randrange(200)}"], 0.1)
    # perf takes every address for the kernel's in a sample that comes before any decoded trace.
    sampled = "samples" in plan and not plan.windowed and "timeless" not in plan
    for choices in "gG", "lL":
        if rng.random() < 0.25:
            letters.append(rng.choice(choices[:1 + sampled]) + rng.choice(["", "1", "3", "40"]))
    if "Z" in letters and any(name in plan for name in ("per_cpu", "exec", "remap", "samples")):
        letters.remove("Z")  # these need time
    return letters or ["b"]


def field_options(rng, plan, letters):
    extra = some(rng, EXTRA_FIELDS, 0.3)
    if any(letter[0] in "lL" for letter in letters):
        field = rng.choice(BRANCH_STACK_FIELDS)
        # perf's offsets depend on whether it has had a reason to load the file yet.
        loads_late = any(name in plan for name in ("filter", "exec", "remap"))
        extra.append("brstack" if field == "brstackoff" and loads_late else field)
    if "pebs" in plan and "o" in letters and rng.random() < 0.7:
        return ["-F", "raw:" + ",".join(["tid", "event", "ip", *some(rng, PEBS_FIELDS, 0.4)])]
    if rng.random() < 0.3:
        chosen = some(rng, ["comm", "tid", "event", "synth"], 0.6) + ["ip", "sym"]
        return ["-F", ",".join(chosen + some(rng, ["dso", "symoff"], 0.5) + extra)]
    changes = [f"+{name}" for name in extra] + some(rng, ["-comm", "-dso", "-event"], 0.1)
    return ["-F", ",".join(changes)] if changes else []


def time_range(rng, plan, system):
    ticks = sorted(rng.randrange(plan.first_tsc, system.last_tsc) for _ in range(4))
    a, b, c, d = ("%d.%09d" % divmod(plan.setup.nanoseconds(tsc) + n, 10**9)
                  for n, tsc in enumerate(ticks))
    return rng.choice([f"{a},{c}", f"{b},", f",{c}", f"{a},{b} {c},{d}"])


def selections(rng, plan, system):
    task = rng.choice(system.threads).task
    options = [["--tid", str(task.tid)], ["--pid", str(task.pid)]]
    if "per_cpu" in plan:
        options.append(["--cpu", rng.choice(["0", f"{plan.setup.cpus - 1}",
                                             f"0-{plan.setup.cpus // 2}"])])
    if "timeless" not in plan:
        options += [["--time", time_range(rng, plan, system)]]
    return [word for option in some(rng, options, 0.12) for word in option]


def command(rng, plan, system):
    if rng.random() < 0.25:
        main = rng.choice([[], ["--call-trace"], ["--call-ret-trace"], ["--insn-trace"]])
    else:
        letters = itrace_letters(rng, plan)
        main = ["--itrace=" + "".join(letters), *field_options(rng, plan, letters)]
    return main + some(rng, ["--ns"], 0.85) + selections(rng, plan, system)


def perf_is_reliable(plan, arguments):
    """False where perf loses trace that is intact."""
    # It loses the trace up to the next PSB if it starts at a false one.
    if plan.starts_at_false_psb:
        return False
    # Under `qq` it searches for PSBs, and so takes a false one for a bad packet.
    if "psb_lookalikes" in plan and any(word.startswith("--itrace") and word.count("q") > 1
                                        for word in arguments):
        return False
    # It loses its clock if it skips twice: to a second range, or after a false PSB.
    if "--time" not in arguments:
        return True
    return " " not in arguments[arguments.index("--time") + 1] and "psb_lookalikes" not in plan


def choose(rng, plan, system):
    return [command(rng, plan, system) for _ in range(COUNT)]
