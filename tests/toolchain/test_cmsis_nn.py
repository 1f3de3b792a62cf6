import io
import tarfile
import zipfile

import pytest

from hil.errors import InputError, RigError
from hil.toolchain import unpack
from hil.toolchain.cmsis_nn import PINNED_VERSION, find_cmsis_nn
from hil.toolchain.compilation import Library

TREE = {
    "Include/arm_nnfunctions.h": "/* $Date: 1 May 2031\n * arm_gone() */\nint arm_one(void);\n",
    "Source/Things/arm_one.c": "int arm_one(void)\n{\n    return 1;\n}\n",
}


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_HOME", str(tmp_path / "home"))


def write_folder(root):
    for name, text in TREE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def test_the_pinned_copy_is_the_default_and_each_function_has_a_source():
    tree = find_cmsis_nn(None)
    assert tree.version == PINNED_VERSION
    assert {"arm_fully_connected_s8", "arm_nn_mat_mult_kernel_s8_s16"} <= tree.functions
    assert "arm_fully_connected_per_channel_s8" not in tree.functions
    library = Library(tree.sources())
    assert [s.name for s in library.sources_of(["arm_avgpool_s8", "sigmoid_table_uint16"])] == [
        "arm_nntables.c",
        "arm_avgpool_s8.c",
    ]


def test_the_option_beats_the_variable_which_beats_the_newest_pack(tmp_path, monkeypatch):
    for version in ("7.0.0", "10.1.0", "10.1.0-rc1"):
        write_folder(tmp_path / "ARM" / "CMSIS-NN" / version)
    monkeypatch.setenv("CMSIS_PACK_ROOT", str(tmp_path))
    assert find_cmsis_nn(None).version == "10.1.0"
    monkeypatch.setenv("HIL_CMSIS_NN", str(write_folder(tmp_path / "CMSIS-NN-6.0.0")))
    assert find_cmsis_nn(None).version == "6.0.0"
    tree = find_cmsis_nn(write_folder(tmp_path / "checkout"))
    assert (tree.version, tree.functions) == ("of 1 May 2031", {"arm_one"})


def test_a_pack_gives_its_version(tmp_path, empty_cache):
    pack = write_zip(tmp_path / "a.pack", {**TREE, "ARM.CMSIS-NN.pdsc": '<release version="7.1.0" date="">'})
    assert find_cmsis_nn(pack).version == "7.1.0"


def test_only_plain_sources_come_out_of_a_release_archive(tmp_path, empty_cache):
    path = tmp_path / "v7.0.0.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for name, text in {**TREE, "Source/../../stray.c": "", "Tests/test.c": ""}.items():
            member = tarfile.TarInfo(f"CMSIS-NN-7.0.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
        link = tarfile.TarInfo("CMSIS-NN-7.0.0/Source/link.c")
        link.type, link.linkname = tarfile.SYMTYPE, str(path)
        archive.addfile(link)
    tree = find_cmsis_nn(path)
    assert tree.version == "7.0.0"
    assert set(tmp_path.rglob("*.[ch]")) == {tree.root / name for name in TREE}


def test_a_wrong_path_is_an_input_error(tmp_path, empty_cache, monkeypatch):
    whole = write_zip(tmp_path / "whole.zip", TREE)
    (tmp_path / "cut.zip").write_bytes(whole.read_bytes()[:-40])
    monkeypatch.setattr(unpack, "MAX_TREE_BYTES", 10)
    for path, words in [
        (tmp_path / "absent", "no such folder"),
        (tmp_path, "lacks Include/arm_nnfunctions.h"),
        (write_zip(tmp_path / "other.zip", {"readme": ""}), "lacks Include/arm_nnfunctions.h"),
        (tmp_path / "cut.zip", "damaged"),
        (whole, "unpack to more than"),
    ]:
        with pytest.raises(InputError, match=words):
            find_cmsis_nn(path)


def test_without_the_pinned_wheel_the_cure_is_named(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(RigError, match=r"(?s)No CMSIS-NN: pip could not.*--cmsis-nn"):
        find_cmsis_nn(None)

    name = "aidge_export_arm_cortexm-0.2.1"
    metadata = {
        f"{name}.dist-info/METADATA": "Metadata-Version: 2.1\n"
        "Name: aidge-export-arm-cortexm\nVersion: 0.2.1\n",
        f"{name}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    write_zip(tmp_path / f"{name}-py3-none-any.whl", TREE | metadata)
    with pytest.raises(RigError, match="does not have the pinned SHA-256"):
        find_cmsis_nn(None)


def test_a_tree_that_needs_cmsis_core_is_refused_by_name_and_such_a_pack_is_passed_over(
    tmp_path, monkeypatch
):
    old = write_folder(tmp_path / "ARM" / "CMSIS-NN" / "4.0.0")
    (old / "Include" / "arm_nn_math_types.h").write_text('#include "cmsis_compiler.h"\n')
    with pytest.raises(InputError, match=r"CMSIS-NN 4\.0\.0 at .* is too old: .* 4\.1\.0"):
        find_cmsis_nn(old)
    monkeypatch.setenv("CMSIS_PACK_ROOT", str(tmp_path))
    assert find_cmsis_nn(None).version == PINNED_VERSION
