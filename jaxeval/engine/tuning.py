"""The constants that decide how fast a job is played. None changes a result.

Each group names the rows of `benchmarks/run.py` to run after a change. All were set on two CPU cores. Those for
accelerators come from reasoning alone.
"""

# Batches. Rows: "Kuhn", "Overcooked", "PACE".
CPU_BATCH_SIZE = 1024  # Such a batch stays in the cache.
ACCELERATOR_BATCH_SIZE = 2**17
# A game's arrays exist a few times over while it steps, and a convolution needs scratch space that no trace shows.
SHARE_OF_MEMORY_FOR_A_BATCH = 1 / 8
# Beyond this, a memory is written in place, not selected over. Rows: "attention".
LARGE_MEMORY_BYTES = 4096
# On an accelerator, each look at whether a game goes on is a round trip to the host.
STEPS_BETWEEN_CHECKS = 16

# Streaming pays for many episodes of a long, uneven game, unless each refill has much to copy. Rows: "CartPole".
LONG_GAME_STEPS = 64
MANY_EPISODES = 512
SMALL_GAME_BYTES = 8192
STEPS_THAT_A_REFILL_COSTS = 3
# Few lanes with many episodes each lose least while the last long ones end. Very few lose to the fixed cost of a step.
EPISODES_PER_LANE = 64
MOST_EPISODES_PER_LANE = 1024
FEWEST_LANES = 128

# Loops that several cohorts share. Rows: "kinds", "tic-tac-toe".
SMALL_WEIGHTS_BYTES = 2**20  # Each case fetches the weights of every kind that could play it.
MOST_FETCHED_BYTES = 2**27
GAMES_THAT_A_BATCH_COSTS = 32  # The fixed cost of its steps, which is weighed against padding.

# Pieces. Work is counted in the bytes that the steps touch. Rows: "cores", "MLP".
LEAST_BYTES_PER_STEP = 256
WORK_OF_A_PIECE = 2**33  # A CPU core gets through it in a few seconds at most.
ACCELERATOR_SPEEDUP = 128
# With less than these, a thread costs more than it gains.
LEAST_WORK_PER_WORKER = 2**25
FEWEST_GAMES_PER_WORKER = 16

# A rule for stopping plays this much ahead of its looks. Rows: "evaluate_until".
WORK_WORTH_A_CALL = 2**27

# Leagues. Rows: "1,000 agents".
GAMES_IN_A_LEAGUE_JOB = 2048
MOST_PAIRS_IN_A_LEAGUE_JOB = 128  # Each has copies of its two agents' weights.

# Up to so many weights, NumPy digests them in a few milliseconds, and nothing has to compile. Rows: "warm call".
MOST_NUMBERS_DIGESTED_BY_NUMPY = 2**20
