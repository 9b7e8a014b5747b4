"""A refusal can be told from a fault by its class."""

import re
from pathlib import Path

import pytest

import jaxeval as je
from tests.fakes import Constant, Counter
from tests.support import KEY


@pytest.mark.parametrize(("num_runs", "builtin"), [(0, ValueError), ("many", TypeError)])
def test_a_refusal_is_also_the_builtin_error(num_runs, builtin):
    with pytest.raises(je.Refusal) as caught:
        je.evaluate(KEY, Counter(), Constant(), num_runs=num_runs)
    assert isinstance(caught.value, builtin)


def test_the_source_raises_no_builtin_in_place_of_a_refusal():
    plain = re.compile(r"raise (Value|Type|Key|Import|NotImplemented)Error\(")
    files = list(Path(je.__file__).parent.rglob("*.py"))
    assert files
    assert [file.name for file in files if plain.search(file.read_text(encoding="utf-8"))] == []
