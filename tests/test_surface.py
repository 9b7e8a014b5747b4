import importlib
import json

import pytest

from tests import surface

UPDATE = "Run python -m tests.surface."


def test_what_was_released_still_works_and_what_is_new_is_noted():
    released, current = json.loads(surface.SNAPSHOT.read_text()), surface.surface()
    assert surface.breaks(released, current) == []
    assert released == current, UPDATE


def test_the_reference_page_is_current():
    assert surface.PAGE.read_text(encoding="utf-8") == surface.page(), UPDATE


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        (lambda key, size=1, *, seat=0: None, False),
        (lambda key, size=1, more=2, *, also=3, seat=0: None, False),
        (lambda key, size=1, seat=0: None, False),
        (lambda rng, size=1, *, seat=0: None, True),
        (lambda key, size=2, *, seat=0: None, True),
        (lambda key, *, size=1, seat=0: None, True),
        (lambda key, more=2, size=1, *, seat=0: None, True),
        (lambda key, size=1: None, True),
        (lambda key, size=1, *, seat=0, needed: None, True),
    ],
)
def test_which_changes_are_breaks(changed, is_break):
    released = {"f": surface.parameters(lambda key, size=1, *, seat=0: None)}
    assert surface.breaks(released, {"f": surface.parameters(changed)}) == ["f"] * is_break
    assert surface.breaks(released, {}) == ["f"]


def test_every_public_module_is_an_attribute_of_its_package():
    for module in surface.modules()[1:]:
        package, _, name = module.__name__.rpartition(".")
        assert name in ("ratings", "report", "stats") or importlib.import_module(package).__getattr__(name) is module
