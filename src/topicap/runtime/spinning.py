"""How long torch's threads spin while they wait for each other.

By default, GNU OpenMP spins for 300,000 turns, which is several milliseconds. Beside another busy process,
the thread that is awaited is often off its core, and every small operation then costs that long. Never
spinning is slow on a quiet machine, where the next operation is microseconds away. A short spin suits both.
The number of threads stays the same, so results do not depend on what else the machine is doing.
"""

import os

TURNS = 5_000


def limit_spinning() -> None:
    """OpenMP reads this when torch is imported, so call it before that. A user's own setting stands."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(TURNS))
