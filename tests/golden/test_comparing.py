"""The comparison must notice a loss, or the other tests here prove nothing."""

import pytest

from tests.golden.comparing import lost_fields

OLD = {"runs": [{"exact": 3, "error": None}]}


@pytest.mark.parametrize(
    ("runs", "lost"),
    [
        ([{"exact": 4, "error": "text", "new": 1}, {"exact": None, "error": None}], []),
        ([{"exact": 3}], [".runs[].error"]),
        ([{"exact": 3, "error": None}, {"error": None}], [".runs[].exact"]),
        *(([{"exact": value, "error": None}], [".runs[].exact"]) for value in ("3", 3.0, True, None)),
        ([], [".runs[]"]),
    ],
)
def test_a_lost_field_is_named_and_a_new_one_is_not(runs, lost):
    assert lost_fields(OLD, {"runs": runs}) == lost
