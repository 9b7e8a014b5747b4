"""A PyTorch module in the loop, against the same weights in JAX and against a Python loop."""

import functools

import jax
import numpy as np

import jaxeval as je
from jaxeval.adapters import from_linen, from_pgx, from_torch
from suite.networks import mlp_for
from suite.rows import LIBRARIES, Race, row
from suite.timing import require_close, require_same_mean

NUM_GAMES, OPENSPIEL_GAMES = 16_384, 512


def players():
    """Returns a function that plays an agent against a random one, and the agent in JAX and as a module."""
    import torch

    env = from_pgx("connect_four")
    network, params = mlp_for(env)
    layers = [torch.nn.Flatten()]
    for weights in params["params"].values():
        layers += [linear := torch.nn.Linear(*weights["kernel"].shape), torch.nn.ReLU()]
        linear.weight.data, linear.bias.data = (torch.tensor(np.array(weights[one]).T) for one in ("kernel", "bias"))

    def play(agent):
        return je.evaluate(jax.random.key(0), env, agent, je.RandomAgent(), num_runs=NUM_GAMES).returns

    return play, from_linen(network, params), torch.nn.Sequential(*layers[:-1])


def openspiel_loop(module, num_lanes):
    """Plays so many games side by side, with one call of the module for all of them."""
    import pyspiel
    import torch

    game, rng, returns = pyspiel.load_game("connect_four"), np.random.default_rng(0), []
    for _ in range(OPENSPIEL_GAMES // num_lanes):
        alive = states = [game.new_initial_state() for _ in range(num_lanes)]
        while alive:
            logits = np.where(
                [state.legal_actions_mask() for state in alive], rng.gumbel(size=(len(alive), 7)), -np.inf
            )
            if alive[0].current_player() == 0:
                # OpenSpiel has planes for each player first, and the bottom row at the top.
                boards = np.array([state.observation_tensor(0) for state in alive], np.float32).reshape(-1, 3, 6, 7)
                with torch.no_grad():
                    logits += module(torch.tensor(boards[:, :2, ::-1].transpose(0, 2, 3, 1).copy())).numpy()
            for state, action in zip(alive, logits.argmax(1).tolist(), strict=True):
                state.apply_action(action)
            alive = [state for state in alive if not state.is_terminal()]
        returns += [state.returns()[0] for state in states]
    return np.array(returns)


@row(LIBRARIES, "A PyTorch MLP at connect four", peer="jaxeval with its twin in JAX", needs=("torch", "pgx"))
def against_its_twin():
    play, twin, module = players()

    def check(ours, theirs):
        require_close("The share of games that differ", np.mean(ours != theirs), 0, 0.001)

    return Race(functools.partial(play, from_torch(module)), [functools.partial(play, twin)], check)


def against_openspiel(num_lanes):
    play, _, module = players()
    peer = functools.partial(openspiel_loop, module, num_lanes)
    return Race(functools.partial(play, from_torch(module)), [peer], require_same_mean, np.size, same_job=False)


for title, peer, num_lanes in (
    ("That PyTorch MLP, beside one game at a time", "a Python loop over OpenSpiel", 1),
    ("That PyTorch MLP, beside 512 games at a time", "a Python loop over OpenSpiel that batches the module", 512),
):
    row(LIBRARIES, title, peer=peer, needs=("torch", "pgx", "pyspiel"))(functools.partial(against_openspiel, num_lanes))
