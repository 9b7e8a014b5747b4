"""The format of a saved result, and the way from each earlier version to the next."""

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io import archive
from jaxeval._io.archive import Kind, Stored
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.records import Record
from jaxeval.core.step import Step
from jaxeval.results.protocol import Cases, Choice, KnownMetrics, Protocol, Stopping, team_of

# A change here is a new version: add a migration, and a file of that version to the tests.
SCHEMA = {
    "Result": Kind(
        dict,
        "returns lengths truncated invalid seat_returns metrics key_data cases protocol labels switches "
        "history_cleared reward_dropped history trajectory axes digests known_metrics pool_labels "
        "traced_first_run stopping faults labels_by_axis keyed_as return_bounds choice chosen_positions",
    ),
    "Cases": Kind(Cases, "num_members seats noun names groups pool_size pool_names task_kinds indices pool_groups"),
    "Choice": Kind(Choice, "axis labels is_for_all_seeds made_on"),
    "Protocol": Kind(
        Protocol,
        "env agent history switching share_randomness key_type versions device first_run pool discount warnings "
        "relative_to history_specs seat_names follows_agent",
    ),
    "Stopping": Kind(Stopping, "reason metric confidence bounds"),
    "KnownMetrics": Kind(KnownMetrics, "flags counts names_winners"),
    "Step": Kind(
        Step,
        "valid state obs legal_actions acted actions rewards terminated truncated metrics memory extras "
        "opponent_memory opponent_extras",
    ),
    "History": Kind(
        History,
        "records slot num_current num_finished summaries cleared reward_dropped overflowed _lengths _scores "
        "_summary_sum spec max_records frozen",
    ),
    "HistorySpec": Kind(HistorySpec, "num_episodes when_full record drop_ratio drop_metric last_episode_only last_obs"),
    "Record": Kind(Record, "acted obs actions rewards peer_acted peer_obs peer_actions meta_time"),
}


def _from_version_1(result: Stored) -> Stored:
    """Version 2 describes the whole pool in a part of a result. Version 1 knew only the members in the part."""
    cases, switches = result.fields["cases"].fields, result.fields["switches"]
    indices = cases["indices"] or range(cases["num_members"])
    cases["pool_size"] = size = 1 + max(max(indices), 0 if switches is None else int(switches.max()))
    if size > 2**27:
        raise BadValue("its pool has an impossible size")
    named = dict(zip(indices, cases["names"] or (), strict=False))
    cases["pool_names"] = tuple(named.get(index, str(index)) for index in range(size)) if named else None
    cases["task_kinds"] = _task_kinds(result.fields["trajectory"], result.fields["returns"].ndim - 3, len(indices))
    return result


def _task_kinds(trajectory: Any, case_axis: int, num_members: int) -> tuple[int, ...] | None:
    """Tells the kind of each task by its recorded states, which are zeros in the cases of any other kind."""
    fields = trajectory.fields if isinstance(trajectory, Stored) else trajectory
    states = fields.get("state") if isinstance(fields, dict) else None
    if not isinstance(states, dict) or len(states) < 2 or list(states) != list(range(len(states))):
        return None

    def is_used(kind: int, member: int) -> bool:
        arrays = (leaf for leaf in jax.tree.leaves(states[kind]) if isinstance(leaf, np.ndarray))
        return any(leaf.take(member, case_axis).any() for leaf in arrays)

    used = [[kind for kind in states if is_used(kind, member)] for member in range(num_members)]
    return tuple(kinds[0] for kinds in used) if all(len(kinds) == 1 for kinds in used) else None


def _with_new_fields(tree: Any) -> Any:
    """Results of version 3, and cross-plays of versions 2 and 4, only add fields that have defaults."""
    return tree


def _from_version_3(result: Stored) -> Stored:
    """Version 4 keeps the indices of the cases' keys as an array, since they may differ along a leading axis."""
    keyed_as = result.fields["cases"].fields.pop("keyed_as", None)
    if keyed_as is not None:
        result.fields["keyed_as"] = np.broadcast_to(np.array(keyed_as, np.int32), result.fields["returns"].shape[:-2])
    return result


def _from_version_4(result: Stored) -> Stored:
    """Version 4 digested the opponents of a larger team as if they filled the seats beside the smallest."""
    if len({len(team_of(seat)) for seat in result.fields["cases"].fields["seats"]}) > 1:
        result.fields["digests"] = None
    return result


def _cross_play_from_version_2(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"result": _from_version_3(fields["result"])}


def _cross_play_from_version_4(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"result": _from_version_4(fields["result"])}


_FORMAT = archive.Format(
    "result", SCHEMA, migrations=(_from_version_1, _with_new_fields, _from_version_3, _from_version_4)
)
_CROSS_PLAY = archive.Format(
    "cross-play",
    SCHEMA,
    migrations=(_with_new_fields, _cross_play_from_version_2, _with_new_fields, _cross_play_from_version_4),
)


def write(path: str | os.PathLike[str], result: Any) -> None:
    archive.write(path, _FORMAT, _FORMAT.stored("Result", result))


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns the fields of the `Result`."""
    return archive.read(path, _FORMAT, _check)


def write_cross_play(path: str | os.PathLike[str], result: Any, longer: Sequence[Any], **fields: Any) -> None:
    first, *others = (_FORMAT.stored("Result", one) for one in (result, *longer))
    archive.write(path, _CROSS_PLAY, {"result": first, "longer": tuple(others), **fields})


def read_cross_play(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns the fields of the `CrossPlay`, with those of each result in a dict."""
    return archive.read(path, _CROSS_PLAY, _check_cross_play)


def _check_cross_play(fields: dict[str, Any]) -> None:
    agents, digests, results = fields["agents"], fields.get("digests"), [fields["result"], *fields.get("longer", ())]
    for result in results:
        _check(result)
    if digests is None:
        fits = len(agents) * len(fields["opponents"]) == results[0]["cases"].num_members and len(results) == 1
    else:
        row_of = {name: row for row, name in enumerate(agents)}
        by_result = [
            [(row_of[group], column) for group, column in zip(one["cases"].groups, one["cases"].indices, strict=True)]
            for one in results
        ]
        fits = len(digests) == len(fields["is_fixed"]) == len(agents) == len(set(results[0]["cases"].groups))
        fits &= all(pairs == sorted((b, a) for a, b in pairs) and {*pairs} <= {*by_result[0]} for pairs in by_result)
    if not fits or not fields.keys() <= {"result", "longer", "agents", "opponents", "is_league", "digests", "is_fixed"}:
        raise BadValue("its arrays and names differ in size")


def _check(fields: dict[str, Any]) -> None:
    shape, cases, digests = fields["returns"].shape, fields["cases"], fields.get("digests")
    if not (isinstance(cases, Cases) and isinstance(fields["protocol"], Protocol) and fields["key_data"].size):
        raise BadValue("it holds no result")
    str(fields.get("stopping"))  # It fails for an unknown reason.
    sizes = dict(zip(reversed(fields.get("axes", ())), reversed(shape[:-3]), strict=False))
    per_episode = [fields[name] for name in ("lengths", "truncated", "invalid", "seat_returns")]
    if cases.pool_groups is not None and {len(cases.pool_groups), len(cases.pool_names or ())} != {cases.pool_size}:
        raise BadValue("its arrays and names differ in size")
    per_member = [one for one in (cases.names, cases.groups, cases.indices, cases.task_kinds) if one is not None]
    if (
        shape[-3:-2] != (len(cases),)
        or any(array.shape[: len(shape)] != shape for array in (*per_episode, *fields["metrics"].values()))
        or any(len(values) != cases.num_members for values in per_member)
        or not isinstance(fields.get("known_metrics", KnownMetrics()), KnownMetrics)
        or not (fields.get("faults") is None or fields["faults"].shape == (*shape[:-1], 4))
        or not (digests is None or isinstance(digests, np.ndarray))
        or not (fields.get("keyed_as") is None or fields["keyed_as"].shape == shape[:-2])
        or not (fields.get("return_bounds") is None or fields["return_bounds"].shape == (*shape[:-2], 2))
        or any(len(labels) != sizes[name] for name, labels in fields.get("labels_by_axis", ()))
    ):
        raise BadValue("its arrays and names differ in size")
