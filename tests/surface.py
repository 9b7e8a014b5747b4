"""The public surface, as a snapshot and as a page of the manual. `python -m tests.surface` brings both up to date."""

import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import jaxeval
from jaxeval import cli
from jaxeval.baselines.files import pretrained_names
from jaxeval.cli import suites
from jaxeval.cli.setup import Flags
from jaxeval.results.protocol import Protocol

SNAPSHOT, PAGE = Path(__file__).with_name("released.json"), Path(__file__).parents[1] / "docs" / "api.md"

# These come from a function or a method. Their attributes are public, and their constructors are not.
NOT_CONSTRUCTED = {
    *("Comparison", "CrossPlay", "History", "Pool", "Result", "Step", "Table", "Timing"),
    *("Leaderboard", "Stopping", "BradleyTerry", "MaximalLotteries", "NashAveraging", "PopulationScores"),
    *("BestResponses", "Found"),
    *("Batch", "Fragments", "ViewBuffer", "EmbeddingFigures", "IdentificationBonus", "SwitchResponse"),
    *("EmbeddingAgent", "Generalist", "PaceAgent", "RecurrentGeneralist", "Trained", "VisitStatistics"),
    *("Overcooked", "OvercookedState", "POOvercookedState", "PredatorPreyState", "Partner"),
}

# Fields that only jaxeval itself reads.
INTERNAL = {
    *("Result.cases", "Result.digests", "Result.known_metrics", "Result.pool_labels", "Result.traced_first_run"),
    *("Table.columns", "Table.num_totals"),
}

PROTOCOL_FIELDS = "`, `".join(Protocol.__dataclass_fields__)
INTRODUCTION = f"""# API reference

This page lists all that is public. A program that uses only these names and the
[commands](getting-started/command-line.md) keeps working in later releases. Other modules, and members that are not
listed here, may change. A class without a
signature comes from a function or from one of its own methods. `help(name)` describes the arguments and array axes.

Arguments come in the order `key, env, agent, opponents`. Results have the axes `[case, run, episode, step]`, and
statistics take `[unit, case]`, as rliable does. Pytree classes also have flax's `replace`.

`Result.protocol` has `{PROTOCOL_FIELDS}`.
"""


def modules():
    names = [one.name for one in pkgutil.walk_packages(jaxeval.__path__, "jaxeval.") if "__" not in one.name]
    return [module for module in map(importlib.import_module, ["jaxeval", *names]) if hasattr(module, "__all__")]


def parameters(function):
    """Returns a signature in words, such as `["key", "*", "seat=0"]`."""
    signature, words = inspect.signature(function), []
    for one in signature.parameters.values():
        if one.kind == one.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        default = "" if one.default is one.empty else f"={one.default!r}".replace("<factory>", "...")
        words.append({one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, "") + one.name + default)
    return [word for word in words if word != "self"]


def members(cls):
    """Returns the parameters of each public method, and None for each attribute, less those of a public base class."""
    found = dict.fromkeys(getattr(cls, "__dataclass_fields__", getattr(cls, "_fields", ())))
    contract = next((base for base in (jaxeval.Agent, jaxeval.Env) if cls is not base and issubclass(cls, base)), None)
    for base in reversed([base for base in cls.__mro__ if base.__module__.startswith("jaxeval")]):
        for name in (*vars(base).get("__annotations__", ()), *vars(base)):
            if not (contract and (hasattr(contract, name) or name in contract.__annotations__)):
                value = getattr(cls, name, None)
                found.setdefault(name, parameters(value) if inspect.isroutine(value) else None)
    public = [name for name in found if not name.startswith("_") and name != "replace"]
    return {name: found[name] for name in public if f"{cls.__name__}.{name}" not in INTERNAL}


def signature_of(name, value):
    return parameters(value) if callable(value) and name not in NOT_CONSTRUCTED else None


def command_line():
    found = {f"pretrained {name}": None for name in pretrained_names()}
    for command, function in cli._COMMANDS.items():
        for holder in (function, *([Flags] if "flags" in inspect.signature(function).parameters else [])):
            for index, (name, one) in enumerate(inspect.signature(holder).parameters.items()):
                is_positional = one.kind == one.POSITIONAL_ONLY or name == "suite"
                word = f"ARGUMENT{index}" if is_positional else f"--{name.replace('_', '-')}"
                if name != "flags":
                    found[f"jaxeval {command} {word}"] = [name if one.default is one.empty else f"{name}={one.default}"]
    for name in suites._SUITES:
        suite = suites.make_suite(name, None)
        found |= {f"suite {name} --agent {agent}": None for agent in suite.agents}
        found |= {f"suite {name} --pool {pool}": None for pool in suite.pools}
        usual = {"agent": next(iter(suite.agents)), "pool": next(iter(suite.pools)), "episodes": suite.episodes}
        found[f"suite {name}"] = [f"{flag}={value}" for flag, value in (usual | {"runs": suite.runs}).items()]
    return found


def surface():
    found = command_line() | {f"jaxeval.Result.protocol.{name}": None for name in Protocol.__dataclass_fields__}
    for module in modules():
        for name in module.__all__:
            found[path := f"{module.__name__}.{name}"] = signature_of(name, value := getattr(module, name))
            if inspect.isclass(value):
                found |= {f"{path}.{member}": words for member, words in members(value).items()}
    return found


def breaks(released, current):
    """Lists the names whose old uses would now fail, or mean something else."""
    return [name for name, old in released.items() if name not in current or not accepts_all(current[name], old)]


def accepts_all(new, old):
    if old is None or new is None:
        return old == new
    positional = [word for word in old[: old.index("*") if "*" in old else None] if not word.startswith("**")]
    added = [word for word in new if word not in old and not word.startswith("*")]
    kept = new[: len(positional)] == positional and set(old) - {"*"} <= set(new)
    return kept and all("=" in word for word in added)


def page():
    lines = [INTRODUCTION]
    for module in modules():
        lines += [f"## {module.__name__}\n", f"{summary(module)}\n"]
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            about = summary(value) if callable(value) or inspect.ismodule(value) else f"`{value!r}`"
            lines.append(f"- {call(name, signature_of(name, value))}: {about}")
            shown = [word.partition("=")[0] for word in signature_of(name, value) or ()]
            if inspect.isclass(value) and (
                listed := [call(*one) for one in members(value).items() if one[0] not in shown]
            ):
                lines.append(f"  Members: {', '.join(listed)}.")
        lines.append("")
    return "\n".join(lines)


def call(name, words):
    return f"`{name}`" if words is None else f"`{name}({', '.join(words)})`"


def summary(value):
    return " ".join(inspect.getdoc(value).split("\n\n")[0].split())


if __name__ == "__main__":
    current = surface()
    if broken := breaks(json.loads(SNAPSHOT.read_text()), current):
        raise SystemExit(f"These released names have changed incompatibly: {', '.join(broken)}")
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(current[name])}" for name in sorted(current))
    SNAPSHOT.write_text(f"{{\n{rows}\n}}\n")
    PAGE.write_text(page(), encoding="utf-8")
