from hil.errors import RigError
from hil.probe.discovery import AttachedProbe
from hil.rack.rackfile import read_rack
from hil.rack.scan import rack_text
from hil.target.board import find_board


def test_known_boards_become_slots_and_the_rest_comments(tmp_path):
    f103, pill = find_board("nucleo-f103rb"), find_board("bluepill-f103c8")
    probes = [
        AttachedProbe('06"6D\\FF', "ST-Link\n[[job]]", f103, port="/dev/ttyACM0"),
        AttachedProbe("0670FF", "ST-Link", f103),
        AttachedProbe("48FF", "ST-Link", candidates=(pill, f103)),
        AttachedProbe("usb 1-2", "ST-Link", problem=RigError("No permission.")),
    ]
    (path := tmp_path / "rack.toml").write_text(text := rack_text(probes))
    rack = read_rack(path)
    assert [(slot.name, slot.probe, slot.port) for slot in rack.slots] == [
        ("nucleo-f103rb-1", '06"6D\\FF', None),
        ("nucleo-f103rb-2", "0670FF", None),
    ]
    assert len(rack.jobs) == 1
    assert "perhaps bluepill-f103c8 or nucleo-f103rb" in text
    assert "# No permission." in text
