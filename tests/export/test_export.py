"""`hil export`, built as a user builds it: every source, the folder as the only include path, and no -D."""

import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from hil.errors import InputError
from hil.export.exporting import Export, export_model, save_export
from hil.paths import shipped
from hil.spec import CodeOptions
from hil.suite.opening import open_suite
from hil.target.core import M0, M3, M4F, M7, M33
from hil.toolchain.compilers import find_toolchain
from tests.model.wide_cases import build
from tests.support.cli import hil
from tests.support.models import Net, dense_model
from tests.support.running import F103, F407, run_here

HERE = Path(__file__).parent
GCC = pytest.mark.needs("gcc")
TUNED = CodeOptions(kernels="hil")


def residual_model():
    """Two outputs, and a layer for each of our kernels."""
    net = Net(3)
    x = net.conv(net.input(1, 6, 7, 3), 8, activation="RELU")
    pooled = net.pool("AVERAGE_POOL_2D", net.binary("ADD", net.depthwise(x), x), (3, 3), (3, 3))
    return net.finish(net.dense(net.dense(net.flatten(pooled), 16), 3), pooled)


def exported(folder, name, tflite, options=TUNED, reference=None):
    (folder / f"{name}.tflite").write_bytes(tflite)
    save_export(export_model(folder / f"{name}.tflite", name, reference, options), folder / name)
    return folder / name


def compiled(folder, core, compiler, *flags):
    """No C library is in reach: only the compiler's own headers."""
    toolchain = find_toolchain(compiler)
    own_headers = [flag for flag in toolchain.header_flags() if "platform" not in flag]
    target = [flag for flag in toolchain.target_flags(core) if flag != "-fbuiltin"]

    def compile_(name, sources, *more):
        out = folder / f"objects-{name}"
        out.mkdir(exist_ok=True)
        command = [
            *toolchain.compiler,
            *target,
            *own_headers,
            "-ffreestanding",
            *flags,
            *more,
            "-c",
            *sources,
        ]
        subprocess.run(command, cwd=out, check=True, timeout=600)
        return sorted(out.glob("*.o"))

    return toolchain, compile_


def application(folder, exports, core, compiler, *flags):
    toolchain, compile_ = compiled(folder, core, compiler, *flags)
    includes = [f"-I{each}" for each in exports]
    objects = compile_("app", [HERE / "app.c", shipped("firmware") / "platform/libc/memory.S"], *includes)
    for each in exports:
        objects += compile_(each.name, sorted(each.glob("*.[cS]")), f"-I{each}")
    script = (HERE / "app.ld").read_text()
    if core is M33:  # hil cannot program its flash
        script = script.replace("0x20000000", "0x20020000").replace("0x08000000", "0x20000000")
    (folder / "app.ld").write_text(script)
    command = toolchain.link_command(core, folder / "app.ld", objects, math=False)
    subprocess.run([*command, "-o", folder / "app.elf"], check=True, timeout=600)
    return folder / "app.elf"


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """The same layers with our kernels and with CMSIS-NN's. Without DSP they need the same files."""
    folder = tmp_path_factory.mktemp("exports")
    return exported(folder, "first", residual_model()), exported(
        folder, "second", residual_model(), CodeOptions()
    )


def assert_passes(export, elf, board, reference=None):
    suite = open_suite(f"{export}.tflite", windows=6, reference=reference)
    run = run_here(suite, board, elf=elf, function=f"{export.name}_run", forms=("int8",))
    assert (run.verdict, run.rig_error) == ("pass", None)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("core", "board", "compiler", "level"),
    [
        pytest.param(M4F, F407, "gcc", "-O0", marks=GCC),
        (M4F, F407, "clang", "-O2"),
        pytest.param(M0, F103, "gcc", "-Os", marks=GCC),
        (M3, F103, "clang", "-Os"),
        pytest.param(M7, "nucleo-f746zg", "gcc", "-O1", marks=GCC),
        (M33, "nucleo-u575zi-q", "clang", "-O0"),
    ],
    ids=str,
)
def test_two_exports_link_into_one_application_that_passes(exports, tmp_path, core, board, compiler, level):
    elf = application(tmp_path, exports, core, compiler, level, "-Wall", "-Werror")
    for export in exports:
        for path in (tmp_path / f"objects-{export.name}").glob("*.o"):
            with path.open("rb") as file:
                table = ELFFile(file).get_section_by_name(".symtab")
                symbols = list(table.iter_symbols()) if table else []
            names = {each.name for each in symbols if each["st_info"]["bind"] != "STB_LOCAL"}
            assert all(
                re.match(f"{export.name}_|mem(cpy|set|move)$|__aeabi_|__gnu_|__clz", name) for name in names
            )
        assert_passes(export, elf, board)


@pytest.fixture(scope="module")
def dense_exports(tmp_path_factory):
    """The second is int16, and LiteRT rescales it in float64."""
    folder = tmp_path_factory.mktemp("dense")
    first = exported(folder, "first", dense_model((8, 16, 3)))
    return first, exported(folder, "second", build("dense", 0), reference="litert")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", [pytest.param("gcc", marks=GCC), "clang"])
def test_link_time_optimization_leaves_the_function_to_check(dense_exports, tmp_path, compiler):
    elf = application(tmp_path, dense_exports, M4F, compiler, "-O3", "-flto", "-ffast-math", "-std=c99")
    for export in dense_exports:
        assert_passes(export, elf, F407, "litert")


@GCC
def test_float64_scales_keep_their_digits_under_single_precision_constant(dense_exports, tmp_path):
    """Rounded to float32, they change one output in some thousands, which a few windows would miss."""
    source = dense_exports[1] / "second.c"
    assert "const double" in source.read_text()
    _, compile_ = compiled(tmp_path, M4F, "gcc", "-O2")
    (usual,), (single,) = compile_("a", [source]), compile_("b", [source], "-fsingle-precision-constant")
    assert usual.read_bytes() == single.read_bytes()


def test_the_check_names_the_reference_since_the_default_depends_on_what_is_installed(dense_exports):
    assert "--reference litert\n" in (dense_exports[0] / "README.md").read_text()


@pytest.mark.slow
def test_the_readme_has_the_command_that_passes_a_model_with_state(exports, tmp_path):
    (tmp_path / "my model.tflite").write_bytes(build("streaming", 0, "int8"))
    done = hil("export", "my model.tflite", "--out", "second", "--name", "second", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    application(tmp_path, [exports[0], tmp_path / "second"], M4F, None, "-O2")
    (command,) = re.findall(
        "^    (hil run .*)", (tmp_path / "second" / "README.md").read_text(), re.MULTILINE
    )
    assert command in done.stdout + done.stderr
    done = hil(*shlex.split(command)[1:], "--virtual", "--board", F407, "--windows", 6, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_folder_describes_the_model(tmp_path):
    folder = exported(tmp_path, "tiny", dense_model((8, 5, 3)))
    header, readme = (folder / "tiny.h").read_text(), (folder / "README.md").read_text()
    assert "int tiny_run(const int8_t *input, int8_t *output);" in header
    assert "void tiny_reset(void);" in header
    assert re.findall(r"#define TINY_\w+_SIZE (\d+)", header) == ["8", "3"]
    assert re.search(r"\| Cortex-M4( \| [\d,]+){6} \|", readme)
    assert "Apache License" in (folder / "LICENSE-CMSIS-NN.txt").read_text()
    assert not list(folder.glob("*conv*")), "it has kernels that the model does not call"
    for path in folder.glob("tiny_arm_*"):
        assert path.read_text().startswith("/* Changed by hil export")
        assert "SPDX-License-Identifier: Apache-2.0" in path.read_text()


@pytest.mark.parametrize("name", ["", "9lives", "a-b", "x*/", "é", "_x", "n" * 33, "stdint", "String"])
def test_a_name_that_c_cannot_take_is_refused(name, tmp_path):
    with pytest.raises(InputError, match="--name"):
        export_model(tmp_path / "unread.tflite", name, None, TUNED)


def test_only_an_unchanged_export_is_replaced(tmp_path):
    folder, old = tmp_path / "out", Export("a", {"a.c": "old\n", "gone.c": ""}, [], "", ())
    save_export(old, folder)
    save_export(replace(old, files={"a.c": "new\n"}), folder)
    assert sorted(path.name for path in folder.iterdir()) == ["a.c", "hil-export.json"]

    for name, complaint in (("main.c", "not part of an export"), ("a.c", "has been changed")):
        (folder / name).write_text("mine")
        with pytest.raises(InputError, match=complaint):
            save_export(old, folder)
        assert (folder / name).read_text() == "mine"
    with pytest.raises(InputError, match="is a file"):
        save_export(old, folder / "a.c")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_an_export_of_another_name_is_not_replaced(tmp_path):
    save_export(Export("kws", {"kws.c": "", "kws_tuned.c": ""}, [], "", ()), tmp_path / "out")
    for name in ("vad", "kws_tuned"):
        with pytest.raises(InputError, match="holds the export kws,"):
            save_export(Export(name, {f"{name}.c": ""}, [], "", ()), tmp_path / "out")
    assert (tmp_path / "out" / "kws.c").exists()


@pytest.mark.parametrize("name", ["loop", "n" * 300], ids=["loop", "long"])
def test_a_folder_that_cannot_exist_is_bad_input(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="cannot be written"):
        save_export(Export("a", {"a.c": ""}, [], "", ()), tmp_path / name)
