from concurrent.futures import ThreadPoolExecutor

import pytest

from hil.errors import InputError
from hil.paths import data_dir
from hil.rack import health
from hil.rack.rack import RackSlot
from hil.target.board import find_board


def register(path, **probes):
    slots = [RackSlot(name, find_board("nucleo-f103rb"), probe) for name, probe in probes.items()]
    return health.register(path, slots, forget_others=True)


def states():
    return {record.name: (record.probe, record.state) for record in health.read_records().values()}


def test_quarantine_follows_a_renamed_slot_and_a_replaced_probe(tmp_path):
    for record in register(tmp_path, a="1", b="2", c="3").values():
        health.update(record, state="quarantined")
    register(tmp_path, renamed="1", b="9")
    assert states() == {"renamed": ("1", "quarantined"), "b": ("9", "quarantined")}


def test_another_racks_slot_of_the_same_name_is_another_slot(tmp_path):
    health.update(register(tmp_path / "one", a="1")["1"], state="quarantined")
    records = register(tmp_path / "two", a="2")
    assert (records["1"].state, records["2"].state) == ("quarantined", "unused")


def test_overlapping_runs_lose_none_of_each_others_changes(tmp_path):
    records = register(tmp_path, **{f"s{number}": str(number) for number in range(8)})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda record: health.update(record, state="healthy"), records.values()))
    assert {state for _, state in states().values()} == {"healthy"}


@pytest.mark.parametrize(("content", "said"), [('{"format": 2}', "has format 2"), ("[]", "damaged")])
def test_a_newer_or_damaged_file_is_refused_and_kept(tmp_path, content, said):
    register(tmp_path, a="1")
    (path := data_dir() / "rack" / "slots.json").write_text(content)
    with pytest.raises(InputError, match=said):
        register(tmp_path, a="1")
    assert path.read_text() == content
