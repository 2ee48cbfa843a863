"""Makes a test of each seed. PTSCOPE_SEEDS=FIRST-LAST selects other seeds than the quick few."""

import os


def add_seed_test(case, seed, flaw=None):
    setattr(case, f"test_{flaw or 'legal'}_{seed:04}", lambda self: self.check_seed(seed, flaw))


def add_seed_tests(case, quick_seeds):
    """Every fourth seed gets another test, with a flaw."""
    first, _, last = os.environ.get("PTSCOPE_SEEDS", quick_seeds).partition("-")
    for seed in range(int(first), int(last or first) + 1):
        add_seed_test(case, seed)
        if seed % 4 == 0:
            add_seed_test(case, seed, "hasty" if seed % 8 else "damaged")
