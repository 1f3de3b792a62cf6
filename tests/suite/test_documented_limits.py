"""The manual's figures are the constants that the code enforces."""

from pathlib import Path

import pytest

from hil.model import flatbuffer
from hil.suite import input_generator, limits, quantizing
from hil.suite.readers import cells

DOCS = Path(__file__).parents[2] / "docs"

MODEL_LIMITS = (
    f"Over {flatbuffer.MAX_MODEL_BYTES >> 20} MiB, {flatbuffer.MAX_OPERATORS:,} operators, "
    f"{flatbuffer.MAX_TENSORS:,} tensors, or {flatbuffer.MAX_TENSOR_VALUES:,} values in a tensor"
)
DATA_LIMITS = (
    f"{limits.MAX_DATA_BYTES >> 30} GiB, or {limits.MAX_RAW_BYTES >> 20} MiB if raw; "
    f"{limits.MAX_ARRAYS} arrays in an `.npz`"
)


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("models", MODEL_LIMITS),
        ("suites", DATA_LIMITS),
        ("suites", f"| Windows | {limits.MAX_WINDOWS:,} |"),
        ("suites", f"| Values in one array | {limits.MAX_VALUES:,} |"),
        ("suites", f"| A `model119.h`, or a C file with a model | {limits.MAX_HEADER_BYTES >> 20} MiB |"),
        ("suites", f"| Rows of titles above a table | {cells.SAMPLE_ROWS - 1} |"),
        ("suites", f"falls from {input_generator._MOST} to {input_generator._FEWEST} as"),
        ("suites", f"near {input_generator._MACS_PER_PASS // 10**6} million MACs"),
        ("suites", f"More than {quantizing._HARMLESS_CLIPPING * 100:g} % of the test inputs"),
    ],
)
def test_the_manual_states_the_limit_in_force(page, words):
    assert words in (DOCS / f"{page}.md").read_text(encoding="utf-8")
