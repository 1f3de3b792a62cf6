"""What a rack file may say, and what is said of its mistakes."""

from pathlib import Path

import pytest

from hil.errors import InputError
from hil.paths import shipped
from hil.rack.rack import Gate, LabgridConfig
from hil.rack.rackfile import read_rack

EXAMPLES = Path(__file__).parents[2] / "examples" / "rack"

SLOT = '[[slot]]\nname = "f103-1"\nboard = "nucleo-f103rb"\nprobe = "066DFF"\n'
JOB = '[[job]]\nsuite = "infer119"\n'


@pytest.fixture
def read(tmp_path):
    (tmp_path / "dense.c").touch()

    def read(text, **how):
        (tmp_path / "rack.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rack(tmp_path / "rack.toml", **how)

    return read


def complaint(read, text, **how):
    with pytest.raises(InputError) as caught:
        read(text, **how)
    return str(caught.value)


def test_the_plain_form_needs_no_version_and_no_job_name(read):
    port_and_power = 'port = "socket://127.0.0.1:4000"\npower = ["no-such-uhubctl", "-a", "cycle"]\n'
    rack = read(SLOT + port_and_power + JOB + 'boards = ["nucleo-f103rb"]\n')
    (slot,), (job,) = rack.slots, rack.jobs
    assert (slot.name, slot.board.name, slot.probe) == ("f103-1", "nucleo-f103rb", "066DFF")
    assert (slot.port, slot.power) == ("socket://127.0.0.1:4000", ("no-such-uhubctl", "-a", "cycle"))
    assert (job.name, job.boards, job.spec.profile) == ("infer119", (slot.board,), True)
    assert "no-such-uhubctl" in rack.warnings[0]


def test_a_jobs_keys_reach_the_runner_and_its_paths_start_at_the_file(read, tmp_path):
    for name in ("kws.tflite", "x.npy", "y.npy", "classes.csv", "nn.zip"):
        (tmp_path / name).touch()
    (job,) = read(f"""format = 1\n{SLOT}
        [[job]]
        suite = "kws.tflite"
        model = "m"
        windows = 9
        links = "uart"
        forms = ["float"]
        inputs = "x.npy"
        expected = "y.npy"
        labels = "classes.csv"
        reference = "tflm"
        rounding = "double"
        toolchain = "clang"
        cmsis_nn = "nn.zip"
        clock = 24
        optimize = 3
        dsp = false
        with = ["dense.c"]
        dense = "smlad"
        baud = 9600
        deadline = 60
        gates = {{ cycles = {{ percent = 2.5, budget = 7 }}, ram.budget = 4096, accuracy.least = 90 }}
    """).jobs
    spec = job.spec
    assert (job.name, job.deadline_s) == ("kws", 60)
    assert job.gates == (Gate("cycles", 7, 2.5), Gate("ram", 4096), Gate("accuracy", least=90))
    assert (spec.model, spec.windows, spec.reference, spec.forms) == ("m", 9, "tflm", ("float",))
    assert (spec.links, spec.forms, spec.rounding) == (("uart",), ("float",), "double")
    assert (spec.toolchain, spec.clock_mhz, spec.optimize, spec.dsp) == ("clang", 24, "3", False)
    assert (spec.baud, spec.dense) == (9600, "smlad")
    paths = Path(spec.what), spec.inputs, spec.expected, spec.labels, spec.cmsis_nn, *spec.replacements
    names = "kws.tflite", "x.npy", "y.npy", "classes.csv", "nn.zip", "dense.c"
    assert paths == tuple(tmp_path.resolve() / name for name in names)


def test_unnamed_jobs_of_one_suite_are_numbered_around_the_named(read):
    rack = read(SLOT + JOB + JOB + JOB + 'name = "infer119-2"\n')
    assert [job.name for job in rack.jobs] == ["infer119", "infer119-3", "infer119-2"]


def test_a_board_file_beside_the_rack_can_be_named_by_its_board_but_not_share_a_name(read, tmp_path):
    text = (shipped("boards") / "nucleo-f103rb.toml").read_text()
    (tmp_path / "mine.toml").write_text(text.replace('"nucleo-f103rb"', '"mine"'))
    mine = SLOT.replace("nucleo-f103rb", "mine.toml").replace("066DFF", "77").replace("f103-1", "mine-1")
    rack = read(f'{mine}{JOB}boards = ["mine"]')
    assert rack.jobs[0].boards == (rack.slots[0].board,)
    (tmp_path / "mine.toml").write_text(text.replace("hse_bypass = true", "hse_bypass = false"))
    assert "a second board called nucleo-f103rb" in complaint(read, SLOT + mine + JOB)


def test_a_file_saved_on_windows_is_read(read):
    assert read(("\ufeff" + SLOT + JOB).replace("\n", "\r\n")).slots[0].probe == "066DFF"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("board =", "bord =", 'slot 1 (f103-1), bord: no such key. Did you mean "board"?'),
        ("probe =", "Probe =", 'Did you mean "probe"?'),
        ("[[slot]]", "[[slots]]", 'slots: no such key. Did you mean "slot"?'),
        ("[[slot]]", "[slot]", "Write [[slot]], in double brackets"),
        ("f103rb", "f103", 'board: there is no board "nucleo-f103". Did you mean "nucleo-f103rb"?'),
        ("nucleo-f103rb", "NUCLEO-F446RE", 'Did you mean "nucleo-f446re"?'),
        ("nucleo-f103rb", "bluepill", 'Did you mean "bluepill-f103c8"?'),
        ('probe = "066DFF"', "", "probe: is missing. Write an ID"),
        ('"066DFF"', "123456", "probe: 123456 needs quotes"),
        ("066DFF", " ", "probe: is empty"),
        ("066DFF", "virtual", 'Did you mean "virtual:nucleo-f103rb"?'),
        ("066DFF", "virtaul:nucleo-f103rb", 'Did you mean "virtual:nucleo-f103rb"?'),
        ("066DFF", "virtual:nucleo-f401re?serial=2", 'Did you mean "virtual:nucleo-f103rb?serial=2"?'),
        ("066DFF", "virtual:nucleo-f103rb?fault=unplugged", 'Did you mean "unplug"?'),
        ("066DFF", "virtual:nucleo-f103rb?seriel=2", "has no option 'seriel'"),
        ("066DFF", "remote:bench", "Write remote:HOST:PORT"),
        ("066DFF", "localhost:5555", 'Did you mean "remote:localhost:5555"?'),
        ("f103-1", "\\u001b[2J", "holds a control character"),
        ("infer119", "infer19", 'Did you mean "infer119"?'),
        (JOB, "", "job: there is none"),
        (SLOT, "", "slot: there is none"),
    ],
)
def test_a_wrong_word_is_one_mistake_with_what_was_meant(read, old, new, said):
    text = complaint(read, (SLOT + JOB).replace(old, new))
    assert said in text
    assert "has 1 mistake:" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('power = "uhubctl -a cycle"', 'write it as a list: ["uhubctl", "-a", "cycle"]'),
        ('power = ["uhubctl -a cycle"]', '["uhubctl", "-a", "cycle"]'),
        ('power = ["off", "&&", "on"]', "&& does nothing"),
        ('power = ["uhubctl", "-p", 2]', "power: 2 needs quotes"),
        ("power = []", "power: cannot be []"),
        ('port = "tcp://bench:4000"', 'Did you mean "socket"?'),
        ('port = "bench:4000"', 'Did you mean "socket://bench:4000"?'),
        ('port = "socket://bench"', "Write socket://HOST:PORT"),
        ('serial = "/dev/ttyACM0"', 'Did you mean "port" or "probe"?'),
        ("windows = 5", "It belongs under [[job]]"),
        ("power_timeout = 5", "It belongs at the top of the file"),
    ],
)
def test_mistakes_in_a_slot(read, line, said):
    assert said in complaint(read, f"{SLOT}{line}\n{JOB}")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('board = "nucleo-f103rb"', 'job 1 (infer119), board: no such key. Did you mean "boards"?'),
        ('boards = ["nucleo-f401re"]', "boards: no slot has a nucleo-f401re. The rack has nucleo-f103rb."),
        ("boards = []", "boards: cannot be []"),
        ("timeout = 5", 'Did you mean "deadline"?'),
        ('deadline = "5m"', "Write a number of seconds"),
        ("deadline = nan", "deadline: cannot be NaN"),
        ('links = ["memory", "serial"]', 'links: cannot be "serial". Did you mean "uart"?'),
        ('rounding = "singel"', 'Did you mean "single"?'),
        ('toolchain = "iar"', "Choose from gcc, clang."),
        ('dense = "cmsis"', 'Did you mean "cmsis-nn"?'),
        ("windows = 0", "windows: cannot be 0"),
        ("windows = true", "windows: cannot be true"),
        ('dsp = "no"', "true or false"),
        ('with = "dens.c"', 'Did you mean "dense.c"?'),
        ('with = "."', "is a folder"),
        (f'with = "{"x" * 5000}"', "does not exist"),
        ("cycles = 5", "Did you mean gates.cycles"),
        ("gates.cycles = 5", "gates.cycles: cannot be 5. Write { percent = 5 }"),
        ("gates.accuracy.least = 0.9", "Write a percentage above 1"),
        ("gates.accuracy = {}", "gates.accuracy: sets no limit"),
        ("gates.cycles = {}", "gates.cycles: sets no limit"),
        ('gates.ram.percent = "5%"', "with no % sign"),
        ("gates.cycle.percent = 5", 'gates.cycle: no such key. Did you mean "cycles"?'),
        ("gates.flash.max = 5", 'Did you mean "budget"?'),
        ('[labgrid]\ncoordinator = "ws://lab/ws"', 'labgrid.coordinator: cannot be "ws://lab/ws"'),
        ("[labgrid]\ntags.slot = 1", "labgrid.tags.slot: 1 needs quotes"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_in_a_job(read, line, said):
    assert said in complaint(read, f"{SLOT}{JOB}{line}\n")


def test_all_mistakes_are_told_at_once(read):
    text = complaint(
        read, SLOT + SLOT.replace("066DFF", "066dff") + 2 * f'{JOB}name = "x"\n' + f"{JOB}clok = 8"
    )
    assert [line.partition(":")[0].strip() for line in text.splitlines()[1:-1]] == [
        "job 3 (infer119), clok",
        "slot 2 (f103-1), name",
        "slot 2 (f103-1), probe",
        "job 2 (x), name",
    ]


def test_a_job_that_needs_a_serial_port_needs_a_slot_with_one(read):
    text = SLOT.replace("066DFF", "remote:bench:5555") + JOB + 'links = ["uart"]'
    assert "no nucleo-f103rb slot has a serial port" in complaint(read, text)


def test_hardware_refuses_a_virtual_slot(read):
    text = SLOT.replace("066DFF", "virtual:nucleo-f103rb") + JOB
    assert "--hardware rules out" in complaint(read, text, hardware=True)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("format = 2\nnovelty = 1", "has format 2; this hil reads 1"),
        ("[[slot]]\nname = f103", "line 2, column 8).\n  name = f103"),
        ('[[job]]\nsuite = "C:\\models"', "write / for each backslash"),
        (SLOT + 'name = "again"\n', "A key may appear once"),
        ("a = " + "[" * 5000, "is not TOML"),
        (SLOT.encode("utf-16"), "not UTF-8"),
        ("#" * (2**20 + 1), "too large"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_that_cannot_be_parsed(read, content, said):
    assert said in complaint(read, content)


def test_the_coordinator_is_labgrids_own_unless_named(read, monkeypatch):
    monkeypatch.setenv("LG_COORDINATOR", "bench")
    assert read(f'{JOB}[labgrid]\ntags.pool = "night"').lab == LabgridConfig("bench:20408", {"pool": "night"})
    assert read(f'{JOB}[labgrid]\ncoordinator = "lab:7"').lab == LabgridConfig("lab:7")


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_are_sound(path):
    assert read_rack(path).jobs
