"""An MLP against 1,024 scripted Kuhn opponents for 100 hands, beside hand-written loops.

Every contender plays seat 0 with the same weights against the same opponents and returns the winnings of each hand.
Its mean is checked against the exact value of the strategy that the network plays.
"""

import jax
import jax.numpy as jnp
import numpy as np

import jaxeval as je
from jaxeval.adapters import from_linen
from jaxeval.envs import kuhn
from suite.networks import MLP
from suite.rows import LIBRARIES, LOOPS, Race, row
from suite.timing import require_close

NUM_OPPONENTS, NUM_HANDS = 1024, 100
OPENSPIEL_OPPONENTS = 64  # A Python loop's rate does not depend on the count.
NETWORK = MLP(2)


def features(faces_bet, card):
    """Returns jaxeval's observation at a decision."""
    entry = jnp.arange(13)
    return ((entry == faces_bet[..., None]) | (entry == 7 + card[..., None])).astype(jnp.float32)


def logits_of(params, observations):
    return jax.vmap(NETWORK.apply, (None, 0))(params, observations)


def pgx_features(obs):
    """Returns pgx's own observation for a decision, given as `features` gives it, padded to the same 13 inputs."""
    return jnp.zeros(13).at[7:10].set(obs[:3]).at[0].set(obs[5]).at[1].set(obs[6])


def opponent_bets(key, xi, eta, faces_bet, card):
    chance = jnp.where(card == 2, 1.0, jnp.where(faces_bet, eta * (card == 1), xi * (card == 0)))
    return jax.random.uniform(key) < chance


def pgx_loop(unrolled):
    """A vmap over opponents of a scan over hands.

    The general form scans over moves and asks `current_player` who acts. The unrolled form knows the order of play.
    """
    import pgx

    env = pgx.make("kuhn_poker")

    def play_hand(params, xi, eta, key):
        deal_key, *move_keys = jax.random.split(key, 4)
        state = env.init(deal_key).replace(current_player=jnp.int32(0))
        state = state.replace(observation=env._observe(state, 0))

        def agent(key, state):
            return 1 - jax.random.categorical(key, NETWORK.apply(params, pgx_features(state.observation)))

        def opponent(key, state):
            obs = state.observation
            return 1 - opponent_bets(key, xi, eta, obs[6], obs[1] + 2 * obs[2])

        def move(state, key):
            state = env.step(state, jnp.where(state.current_player == 0, agent(key, state), opponent(key, state)))
            return state, state.rewards[0]

        if not unrolled:
            return jax.lax.scan(move, state, jnp.stack(move_keys))[1].sum()
        winnings = 0.0
        for player, key in zip((agent, opponent, agent), move_keys, strict=True):
            state = env.step(state, player(key, state))
            winnings += state.rewards[0]
        return winnings

    def play_run(params, key, xi, eta):
        return jax.lax.map(lambda key: play_hand(params, xi, eta, key), jax.random.split(key, NUM_HANDS))

    @jax.jit
    def play(key, params, xi, eta):
        return jax.vmap(play_run, (None, 0, 0, 0))(params, jax.random.split(key, len(xi)), xi, eta)

    return play


@jax.jit
def specialised_loop(key, params, xi, eta):
    """Kuhn poker for this one agent in straight-line array code, with no environment and no checks.

    Returns the winnings, length and showdown flag of each hand.
    """

    def play_hands(key):
        deal, opening, answer, closing = jax.random.uniform(key, (4, len(xi)))
        deal = (6 * deal).astype(int)
        mine = deal >> 1
        theirs = (deal & 1) + ((deal & 1) >= mine)

        def plays_one(draw, faces_bet):
            logits = logits_of(params, features(jnp.full(len(xi), faces_bet), mine))
            return draw < jax.nn.sigmoid(logits[:, 1] - logits[:, 0])

        bets = plays_one(opening, 0)
        raised = answer < jnp.where(theirs == 2, 1.0, jnp.where(bets, eta * (theirs == 1), xi * (theirs == 0)))
        calls = plays_one(closing, 1)
        win = jnp.sign(mine - theirs).astype(jnp.float32)
        winnings = jnp.where(bets, jnp.where(raised, 2 * win, 1), jnp.where(raised, jnp.where(calls, 2 * win, -1), win))
        return winnings, 1 + (~bets & raised), jnp.where(raised, bets | calls, ~bets)

    return jax.tree.map(jnp.transpose, jax.lax.map(play_hands, jax.random.split(key, NUM_HANDS)))


def openspiel_loop(params, xi, eta):
    """A Python loop with the network in NumPy, which is faster than a jitted call for one observation."""
    import pyspiel

    game, rng = pyspiel.load_game("kuhn_poker"), np.random.default_rng(0)
    layers = [(np.asarray(layer["kernel"]), np.asarray(layer["bias"])) for layer in params["params"].values()]
    inputs = np.asarray(features(*np.indices((2, 3))))
    winnings = []
    for chances in np.asarray(kuhn.opponent(xi, eta).second).tolist():
        for _ in range(NUM_HANDS):
            state, mine = game.new_initial_state(), int(3 * rng.random())
            cards = mine, (mine + 1 + (rng.random() < 0.5)) % 3
            state.apply_action(cards[0])
            state.apply_action(cards[1])
            action = 0
            while not state.is_terminal():
                if state.current_player() == 0:
                    x = inputs[action, mine]
                    for kernel, bias in layers[:-1]:
                        x = np.maximum(x @ kernel + bias, 0)
                    logits = x @ layers[-1][0] + layers[-1][1]
                    chance = 1 / (1 + np.exp(logits[0] - logits[1]))
                else:
                    chance = chances[3 * action + cards[1]]
                action = int(rng.random() < chance)
                state.apply_action(action)
            winnings.append(state.returns()[0])
    return np.array(winnings)


def race(*peers, num_opponents=NUM_OPPONENTS, **options):
    """A peer takes a key, the weights and the opponents' two chances."""
    key = jax.random.key(0)
    params = NETWORK.init(key, jnp.zeros(13))
    xi, eta = jax.random.uniform(jax.random.key(1), (2, num_opponents))
    agent, pool = from_linen(NETWORK, params), jax.device_put(je.Pool.stacked(kuhn.opponent(xi, eta)))

    def check(*outputs):
        chances = jax.nn.softmax(logits_of(params, features(*np.indices((2, 3))).reshape(6, -1)))[:, 1]
        exact = kuhn.expected_return(kuhn.Strategy(chances, chances), pool)
        for hands in outputs:
            expected = exact[: hands.size // NUM_HANDS].mean()
            require_close("The mean winnings", hands.mean(), expected, 4 * 2 / hands.size**0.5)

    return Race(
        lambda: je.evaluate(key, kuhn.KuhnPoker(), agent, pool, num_episodes=NUM_HANDS).returns,
        [lambda peer=peer: peer(key, params, xi, eta) for peer in peers],
        check,
        work=np.size,
        **options,
    )


@row(LOOPS, "Kuhn poker", peer="a loop over pgx", needs=("pgx",))
def against_pgx():
    return race(pgx_loop(unrolled=False), pgx_loop(unrolled=True))


@row(LOOPS, "The same Kuhn poker, with ten times the opponents", peer="a loop over pgx", needs=("pgx",))
def longer_against_pgx():
    return race(pgx_loop(unrolled=False), pgx_loop(unrolled=True), num_opponents=10 * NUM_OPPONENTS)


@row(LOOPS, "The same Kuhn poker, on one core", peer="straight-line code", one_core=True)
@row(LOOPS, "Kuhn poker, specialised", peer="straight-line code")
def against_straight_line_code():
    return race(lambda *arguments: specialised_loop(*arguments)[0])


@row(LIBRARIES, "Kuhn poker with an MLP", peer="a Python loop over OpenSpiel", needs=("pyspiel",))
def against_openspiel():
    few = slice(OPENSPIEL_OPPONENTS)
    return race(lambda key, params, xi, eta: openspiel_loop(params, xi[few], eta[few]), same_job=False)
