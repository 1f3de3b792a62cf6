import pytest

from hil.bench.baseline import BenchBaseline
from hil.errors import InputError


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"format": 2, "kernels": 5}', "has format 2"),
        (b'{"format": 1, "runs": []}', "kernels: Field required"),
        (b'{"format": 1, "kernels": [{"board": "b", "kernel": "k", "shape": [1], "cycles": 7}]}', "0.cycles"),
        (b'{"format": 1, "kernels": []}', "no time for any"),
        (b"[" * 100_000, "Invalid JSON"),
        (b"\xff\x00", "Invalid JSON"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_serve_is_refused(tmp_path, content, words):
    (tmp_path / "old.json").write_bytes(content)
    with pytest.raises(InputError, match=words):
        BenchBaseline.read(tmp_path / "old.json", None).check_comparable([])
