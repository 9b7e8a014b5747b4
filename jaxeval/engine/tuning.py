"""The constants that decide how fast a job is played. None changes a result.

Each group names the rows of `benchmarks/run.py` to run after a change. All were set on two CPU cores. Those for
accelerators come from the counts of `benchmarks/h100_counts.py`, and await the timings of `benchmarks/card.py`.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    """All in which the devices differ.

    Attributes:
        batch_size: the games that fill the device. On a CPU, such a batch stays in the cache.
        fewest_lanes: with fewer games than these, a step is mostly its fixed cost.
        free_lanes: so many games take hardly longer than one.
        branch_bytes: a branch on data pays if it spares a batch so many bytes of its own arrays. On an accelerator it
            is a round trip to the host, of perhaps 10 microseconds.
        steps_between_checks: a look at whether any game goes on is such a round trip too.
        speed: how many times as much work it does as a CPU core.
    """

    batch_size: int
    fewest_lanes: int
    free_lanes: int
    branch_bytes: int
    steps_between_checks: int
    speed: int


# Rows: "Kuhn", "Overcooked", "PACE".
_CPU = Costs(batch_size=1024, fewest_lanes=128, free_lanes=1, branch_bytes=0, steps_between_checks=1, speed=1)
_ACCELERATOR = Costs(
    batch_size=2**17, fewest_lanes=2**15, free_lanes=2**15, branch_bytes=2**25, steps_between_checks=16, speed=128
)


def costs_on(platform: str) -> Costs:
    return _CPU if platform == "cpu" else _ACCELERATOR


# A game's arrays exist a few times over while it steps, and a convolution needs scratch space that no trace shows.
SHARE_OF_MEMORY_FOR_A_BATCH = 1 / 8
# Beyond this, a memory is written in place, not selected over. Rows: "attention".
LARGE_MEMORY_BYTES = 4096
# A call of a Python policy costs about half a millisecond, however few its games. Rows: "PyTorch".
GAMES_WORTH_A_CALLBACK = 4096

# Streaming pays for many episodes of a long, uneven game, unless each refill has much to copy. Rows: "CartPole".
LONG_GAME_STEPS = 64
FEWEST_EPISODES_PER_LANE = 4
SMALL_GAME_BYTES = 8192
STEPS_THAT_A_REFILL_COSTS = 3
# Few lanes with many episodes each lose least while the last long ones end. Very few lose to the fixed cost of a step.
EPISODES_PER_LANE = 64
MOST_EPISODES_PER_LANE = 1024

# Loops that several cohorts share. Rows: "kinds", "tic-tac-toe".
SMALL_WEIGHTS_BYTES = 2**20  # Each case fetches the weights of every kind that could play it.
MOST_FETCHED_BYTES = 2**27
GAMES_THAT_A_BATCH_COSTS = 32  # The fixed cost of its steps, which is weighed against padding.

# Pieces. Work is counted in the bytes that the steps touch. Rows: "cores", "MLP".
LEAST_BYTES_PER_STEP = 256
WORK_OF_A_PIECE = 2**33  # A CPU core gets through it in a few seconds at most.
# With less than these, a thread costs more than it gains.
LEAST_WORK_PER_WORKER = 2**25
FEWEST_GAMES_PER_WORKER = 16

# A rule for stopping plays this much ahead of its looks. Rows: "evaluate_until".
WORK_WORTH_A_CALL = 2**27

# Leagues. Rows: "1,000 agents".
BATCHES_IN_A_LEAGUE_JOB = 2
FEWEST_GAMES_PER_PAIR = 16  # A job counts at least so many for a pair, which has copies of its two agents' weights.
SMALLEST_LEAGUE_JOB = 2048  # In games. Larger ones come in steps of eight, so that few sizes ever compile.

# Up to so many weights, NumPy digests them in a few milliseconds, and nothing has to compile. Rows: "warm call".
MOST_NUMBERS_DIGESTED_BY_NUMPY = 2**20
