"""What goes into a user's object: files that only the assembler reads, -I, -D and --stack."""

import pytest

from hil.errors import DoesNotFit, InputError
from hil.toolchain.program import Source
from tests.support.building import IDLE_MAIN, TOOLCHAINS, BareCore, bare_program, build

CALLS = f"{IDLE_MAIN}int answer(void);\nint classify_answer(void) {{ return answer(); }}\n"
FUNCTION = ".syntax unified\n.text\n.global answer\n.thumb_func\nanswer:\n%s\nbx lr\n"
LOAD = "ldr r0, 1f\nbx lr\n.balign 4\n1: %s"


def inline(assembly):
    return '__asm__("' + assembly.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '");\n'


def as_instruction(value):
    return f"movs r0, #{value}\n".encode()


def as_word(value):
    return value.to_bytes(4, "little")


INCLUDERS = {
    "include.S": (FUNCTION % '.include "parts/value"', as_instruction),
    "nested.s": (FUNCTION % '.include "outer.inc"', as_instruction),
    "inline.c": (inline(FUNCTION % '.include "parts/value"'), as_instruction),
    "incbin.c": (inline(FUNCTION % LOAD % '.incbin "parts/value"'), as_word),
    "macro.s": ('.macro blob f\n.INCBIN "\\f"\n.endm\n' + FUNCTION % LOAD % "blob parts/value", as_word),
}


def build_source(path, **options):
    return build(bare_program(CALLS, users=(Source(path, users=True),)), **options)


@pytest.mark.sweep
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "include.S" else pytest.mark.slow) for n in INCLUDERS]
)
def test_a_change_to_what_the_assembler_reads_is_seen(tmp_path, toolchain, name):
    text, content = INCLUDERS[name]
    (tmp_path / name).write_text(text)
    (tmp_path / "outer.inc").write_text('.include "parts/value"\n')
    (tmp_path / "parts").mkdir()
    for value in (7, 9):
        (tmp_path / "parts/value").write_bytes(content(value))
        image = build_source(tmp_path / name, toolchain=toolchain)
        assert BareCore(image).call("classify_answer") == value
    expected = {name, "parts/value"} | ({"outer.inc"} if name == "nested.s" else set())
    assert set(image.user_files) == expected
    assert set(image.user_paths) == {str(tmp_path / each) for each in expected}


def test_include_folders_and_macros_reach_the_users_sources(tmp_path):
    for folder, value in (("first", 10), ("second", 20)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "quantize.h").write_text(f"#define BASE {value}\n")  # hil has one of this name
    source = tmp_path / "mine.c"
    source.write_text('#include "quantize.h"\nint answer(void) { return BASE + EXTRA; }\n')
    for folder, macro, expected in (("first", "EXTRA=1 + 2", 13), ("second", "EXTRA", 21)):
        image = build_source(source, include_dirs=(tmp_path / folder,), defines=(macro,))
        assert BareCore(image).call("classify_answer") == expected
        assert set(image.user_files) == {"mine.c", f"{folder}/quantize.h"}


def test_a_bad_folder_or_macro_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        build(bare_program(), include_dirs=(tmp_path / "absent",))
    for macro in ("", "1A=2", "A B", "A=1\n#error"):
        with pytest.raises(InputError, match="does not define a macro"):
            build(bare_program(), defines=(macro,))


def test_the_stack_has_at_least_the_size_asked_for():
    assert build(bare_program(), stack=12_345).sizes.stack >= 12_345
    with pytest.raises(DoesNotFit, match="bytes of RAM"):
        build(bare_program(), stack=30_000)
