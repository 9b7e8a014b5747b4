"""Agents from PyTorch modules. torch is imported only once one is given."""

import contextlib
import copy
import dataclasses
import hashlib
import weakref
from collections.abc import Iterator
from typing import Any, Unpack

import jax
import numpy as np

from jaxeval import Agent
from jaxeval._errors import BadType
from jaxeval._libraries import derives_from
from jaxeval.adapters.policies.agents import AgentOptions
from jaxeval.adapters.policies.host_outputs import without_torch
from jaxeval.adapters.policies.python import HostPolicy, python_agent

# By module, the digest and the copy that were made last. A module that has not changed then compiles nothing new.
_copies: weakref.WeakKeyDictionary[Any, tuple[bytes, Any]] = weakref.WeakKeyDictionary()


def from_torch(module: Any, *, method: str | None = None, **options: Unpack[AgentOptions]) -> Agent:
    """Makes an agent from a copy of a PyTorch module, in evaluation mode and without gradients.

    It gets tensors on its own device, with a leading axis of games, and floats in its own dtype. Without `inputs` or
    `call`, an observation of bools becomes floats. It returns logits, actions, or a `Categorical` or a `Normal` of
    `torch.distributions`. All else is as for `from_python`.

    Args:
        module: maps a batch of observations to its output; or with `memory`, `(memory, obs)` to `(memory, output)`.
        method: the method to call in place of the module.
        **options: as for `from_python`. The first `memory` is that of one game, and may be made of tensors.
    """
    if not derives_from(module, "torch.nn"):
        raise BadType(f"from_torch takes a torch.nn.Module, got a {type(module).__name__}. Use from_python.")
    import torch

    weights = _digest_of_weights(module)
    settings = [item for part in module.modules() for item in vars(part).items() if item[0] != "training"]
    digest = weights + repr((module, [one for one in settings if not one[0].startswith("_")])).encode()
    if _copies.get(module, (None,))[0] != digest:
        _copies[module] = digest, copy.deepcopy(module).eval()
    own = _copies[module][1]

    floats = [one for one in (*own.parameters(), *own.buffers()) if one.is_floating_point()] or [torch.zeros(())]
    is_plain = not options.keys() & {"inputs", "call"}
    converted = _AsTensors(str(floats[0].device), str(floats[0].dtype).removeprefix("torch."), is_plain)
    memory = options.get("memory")
    if memory is not None:
        options["memory"] = (lambda seat: without_torch(memory(seat))) if callable(memory) else without_torch(memory)
    policy = own if method is None else getattr(own, method)
    agent = python_agent(
        HostPolicy(
            policy, type(module).__name__, keeps_no_state=True, converted=converted, context=_seeded_without_gradients
        ),
        options,
    )
    # As weights, the digest lets a result know its players again in another process.
    return agent.replace(params=np.frombuffer(weights, np.uint16))


@contextlib.contextmanager
def _seeded_without_gradients(seed: int) -> Iterator[None]:
    """For a module that samples by itself. The generator of the user's own training is put back."""
    import torch

    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        yield


@dataclasses.dataclass(frozen=True)
class _AsTensors:
    device: str
    float_type: str
    makes_floats_of_bools: bool

    def __call__(self, arguments: list[Any]) -> list[Any]:
        import torch

        def tensor(leaf: np.ndarray, kinds: str) -> Any:
            dtype = getattr(torch, self.float_type) if leaf.dtype.kind in kinds else None
            return torch.as_tensor(leaf, dtype=torch.int64 if leaf.dtype == np.int32 else dtype, device=self.device)

        *memory, inputs = arguments
        inputs = jax.tree.map(lambda leaf: tensor(leaf, "fb" if self.makes_floats_of_bools else "f"), inputs)
        return [*jax.tree.map(lambda leaf: tensor(leaf, "f"), memory), inputs]


def _digest_of_weights(module: Any) -> bytes:
    digest = hashlib.blake2b(digest_size=8)
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(np.ascontiguousarray(without_torch(tensor)))
    return digest.digest()
