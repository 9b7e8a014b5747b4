"""Reads the scheduled program that XLA prints: which kernels each loop launches, and the bytes that they move."""

import dataclasses
import math
import re

_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) .*\{\n((?:  .*\n)+)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"  (?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(, .*)?$", re.MULTILINE)
_ARRAY = re.compile(r"\b(pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all", "add-dependency"}


@dataclasses.dataclass
class Body:
    """One pass through a computation. A branch counts with the mean of its sides, since seats take turns.

    Attributes:
        kernels: `(name, share of the passes, bytes of its inputs and outputs)`, apart from those of inner loops.
        branches: how many. Each is a round trip to the host.
        loops: the inner ones, each with its count of passes. That is None if it depends on data: a round trip each.
    """

    kernels: list[tuple[str, float, int]] = dataclasses.field(default_factory=list)
    branches: float = 0
    loops: list[tuple[int | None, "Body"]] = dataclasses.field(default_factory=list)

    @property
    def num_kernels(self):
        return sum(share for _, share, _ in self.kernels)

    @property
    def num_bytes(self):
        return sum(share * size for _, share, size in self.kernels)

    def add(self, other, share=1.0):
        self.kernels += [(name, share * own, size) for name, own, size in other.kernels]
        self.branches += share * other.branches
        self.loops += other.loops

    def path_to(self, is_wanted):
        """Returns the loops that lead to the first body which `is_wanted`, the outermost first; None without one."""
        for loop in self.loops:
            path = [] if is_wanted(*loop) else loop[1].path_to(is_wanted)
            if path is not None:
                return [loop, *path]
        return None


def bytes_of(shape):
    return sum(
        math.prod(map(int, filter(None, sizes.split(",")))) * int(bits or 8) // 8
        for _, bits, sizes in _ARRAY.findall(shape)
    )


def _names_in(text):
    return re.findall(r"%([\w.-]+)", text)


def _bytes_moved(fused):
    """Adds up a kernel's inputs and outputs. Of an array that it only indexes or updates in place, that part counts."""
    sizes, sources, touched, spared = {}, {}, {}, 0
    for name, shape, operation, operands, _ in fused:
        sizes[name], operands = bytes_of(shape), _names_in(operands)
        if operation in ("parameter", "bitcast"):
            sources[name] = name if operation == "parameter" else sources.get(operands[0])
            continue
        for place, operand in enumerate(operands):
            part = sizes[operand]
            if place == 0 and operation in ("gather", "dynamic-slice"):
                part = sizes[name]
            elif place == 0 and operation in ("scatter", "dynamic-update-slice") and sources.get(operand):
                part, spared = 0, spared + sizes[name] - sizes[operands[2 if operation == "scatter" else 1]]
            if source := sources.get(operand):
                touched[source] = min(touched.get(source, 0) + part, sizes[source])
    return sum(touched.values()) + sizes[fused[-1][0]] - spared


def parse(text):
    computations = {name: _INSTRUCTION.findall(lines) for _, name, lines in _COMPUTATION.findall(text)}

    def body_of(computation):
        body, shapes = Body(), {name: shape for name, shape, *_ in computations[computation]}
        for name, shape, operation, operands, attributes in computations[computation]:
            called = _names_in(attributes.partition("metadata=")[0].partition("control-pre")[0])
            if operation == "while":
                count = re.search(r'"known_trip_count":\{"n":"(\d+)"', attributes)
                inner = body_of(re.search(r"body=%([\w.-]+)", attributes)[1])
                if not count:
                    inner.add(body_of(re.search(r"condition=%([\w.-]+)", attributes)[1]))
                body.loops.append((count and int(count[1]), inner))
            elif operation in ("conditional", "call"):
                body.branches += operation == "conditional"
                for side in called:
                    body.add(body_of(side), 1 / len(called))
            elif operation not in _FREE and not operation.endswith("-done"):
                if operation == "fusion":
                    moved = _bytes_moved(computations[called[0]])
                else:
                    # A library's matrix product also returns its workspace, which it need not touch.
                    moved = bytes_of(shape.partition(" ")[0] if "__cublas" in attributes else shape)
                    moved += sum(bytes_of(shapes[one]) for one in set(_names_in(operands)))
                body.kernels.append((f"{name} {shape} {attributes}", 1.0, moved))
        return body

    return body_of(next(name for is_entry, name, _ in _COMPUTATION.findall(text) if is_entry))
