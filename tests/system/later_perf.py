"""What perf 6.12 prints differently from 6.1, so that the tests can compare all the rest."""

import re

# Each of these is applied to both lines of a pair.
REWRITES = [(re.compile(pattern), replacement) for pattern, replacement in (
    (rb"^\t *\w*(\w{3})\b", rb"\1"),  # A frame has its address, and not its offset in the file.
    (rb"(/\d+/\w*)/(?:-|[A-Z_]+)(?=\s|$)", rb"\1"),  # A last branch ends with its speculation.
    (rb" ?\(", rb" ("),  # Its binaries follow a space.
)]
# A test is skipped from a command line of perf's that has one of these patterns.
CHANGED = [
    (r"--header|^evlist", "describes events and machines in other words"),
    (r"^buildid-list", "lists binaries in another order"),
    (r"srcline", "looks source lines up in another way"),
    (r"data_src", "names the levels of memory in other words"),
    (r"uregs.*insn", "shows no code for some samples"),
    (r"brstackinsn", "follows last branches in another way"),
    (r"--show-task-events", "forgets a thread's name sooner"),
    (r"^report.*--itrace=\w*l", "counts the stubs of the PLT apart"),
]


def words_of(line):
    for pattern, replacement in REWRITES:
        line = pattern.sub(replacement, line)
    return line.split()


def without_retire_latency(ours, theirs):
    """A sample's weights are followed by one more, which is 0."""
    place = next((n for n, (a, b) in enumerate(zip(ours, theirs)) if a != b), len(ours))
    return theirs[:place] + theirs[place + 1:] if theirs[place] == b"0" else theirs


def lines_agree(one, other):
    """Several columns are wider, and the stubs of the PLT and the vdso have other names."""
    if one.split() == other.split():
        return True
    one, other = (words_of(line if isinstance(line, bytes) else line.encode())
                  for line in (one, other))
    if len(other) == len(one) + 1 and any(word.startswith(b"pebs") for word in one):
        other = without_retire_latency(one, other)
    return len(one) == len(other) and all(a == b or re.search(rb"[@.]plt|^__vdso_", a + b)
                                          for a, b in zip(one, other))


def change_in(arguments):
    """Returns why a command's output cannot be compared, or None."""
    line = " ".join(map(str, arguments))
    return next((reason for pattern, reason in CHANGED if re.search(pattern, line)), None)
