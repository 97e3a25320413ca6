"""The comparison must pass what only adds, and fail what would break a user."""

import pytest

from tests.release.facts import ANY_TEXT, at_least, broken, json_keys, json_values, only


def test_a_fact_may_be_added_but_not_lost_or_changed():
    assert broken({"a": "1"}, {"a": "1", "b": "2"}) == []
    assert broken({"a": "1", "b": "2"}, {"a": "3"}) == ["a: was 1, is now 3", "b: was 2, is gone"]


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        ("a, b=1", "a, b=1, c=2, *, d=3, **more", True),
        ("a, *, b=1, c=2", "a=0, c=2, b=1", True),
        ("a, /", "renamed", True),
        ("*parts, a=1", "*pieces, b=2, a=1", True),
        ("a, b", "a", False),
        ("a, b", "b, a", False),
        ("a, b", "a, *, b", False),
        ("a", "renamed", False),
        ("a", "a, /", False),
        ("a", "a, b", False),
        ("a", "a, *, b", False),
        ("a=1", "a", False),
        ("a=1", "a=2", False),
        ("a, b=1", "a, c=2, b=1", False),
        ("*, a=1", "", False),
        ("*parts", "a=1, *parts", False),
        ("a, **more", "a", False),
    ],
)
def test_a_signature_must_take_every_call_that_it_took(old, new, holds):
    assert (not broken({"f": f"call({old})"}, {"f": f"call({new})"})) == holds


def test_what_is_required_may_only_shrink():
    assert not broken({"needs": only(["--out"])}, {"needs": only([])})
    assert broken({"needs": only([])}, {"needs": only(["--out"])})


def test_a_choice_of_words_may_only_grow():
    two = {"kind": at_least(["a", "b"])}
    assert not broken(two, {"kind": at_least(["a", "b", "c"])})
    assert not broken(two, {"kind": ANY_TEXT})
    assert broken(two, {"kind": at_least(["a", "c"])})
    assert broken({"kind": ANY_TEXT}, two)


def test_json_keeps_its_nested_keys_and_their_types():
    def changes(switches):
        return broken(json_keys("x", {"p0-t0-0": [{"sent": 1}]}), json_keys("x", switches))

    assert changes({"p1-t1-3": [{"sent": 2.5, "lost": 0}]}) == []
    assert changes({"p0-t0-0": [{"sent": None}]}) == []
    assert changes({"p0-t0-0": [{}]}) == ["x: $.*[].sent: was only number, is gone"]
    assert changes({"p0-t0-0": [{"sent": "1"}]})


def test_values_may_gain_keys_but_not_items():
    old = json_values("x", {"flows": [{"size": 1}]})
    assert not broken(old, json_values("x", {"flows": [{"size": 1, "qps": 1}]}))
    assert broken(old, json_values("x", {"flows": [{"size": 2}]}))
    assert broken(old, json_values("x", {"flows": [{"size": 1}, {"size": 1}]}))
