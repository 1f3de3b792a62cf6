"""Modelled cycles, flash and RAM of `--kernels hil` beside CMSIS-NN: whole models, and input quantization."""

import os
from pathlib import Path
from typing import Any

from benchmarks._command import timed_run

_KERNELS = ("cmsis-nn", "hil")
# The file in HIL_TEST_DATA's models/, and the best cycles per MAC that MLPerf Tiny v1.0 to v1.2 has
# published for a NUCLEO-L4R5ZI at 120 MHz. Those were measured on silicon, with their authors' kernels.
_MODELS = {
    "Keyword spotting": ("kws_ref_model", 1.95),
    "Visual wake words": ("vww_96_int8", 1.42),
    "ResNet": ("pretrainedResnet_quant", 1.59),
    "Anomaly detection": ("ad01_int8", 1.84),
}
_PUBLISHED_BOARD = "nucleo-l4r5zi"
_CLOCKS = {"stm32f407g-disc1": 24, _PUBLISHED_BOARD: 120}


def _run(board: str, clock: int, kernels: str, *what: object) -> dict[str, Any]:
    options = ("--virtual", "--board", board, "--clock", clock, "--link", "memory", "--kernels", kernels)
    run: dict[str, Any] = timed_run(*what, *options).result["runs"][0]
    return run


def _whole_models(folder: Path, board: str, clock: int) -> None:
    from hil.model.reader import read_graph

    print(f"{board} at {clock} MHz: modelled cycles for one window, and bytes")
    print(f"{'':19}{'kernels':9}{'cycles':>12}{'per MAC':>9}{'flash':>9}{'code':>8}{'RAM':>8}{'arena':>8}")
    for title, (name, published) in _MODELS.items():
        path = folder / f"{name}.tflite"
        macs = read_graph(path.read_bytes(), name).macs
        for kernels in _KERNELS:
            run = _run(board, clock, kernels, path, "--input", "int8", "--windows", 1)
            cycles, build = run["cycles"]["median"], run["build"]
            print(
                f"{title:19}{kernels:9}{cycles:12,}{cycles / macs:9.2f}{build['flash_bytes']:9,}"
                f"{build['kernels_bytes']:8,}{build['ram_bytes']:8,}{build['arena_bytes']:8,}",
                flush=True,
            )
        if board == _PUBLISHED_BOARD:
            print(f"{title:19}{'best published, measured':24}{published:6.2f}")


def _input_quantization() -> None:
    print("Quantizing model b's 64 inputs at 24 MHz: modelled cycles, the median of 20 windows")
    for board in ("nucleo-f103rb", "stm32f407g-disc1"):
        runs = (
            _run(board, 24, each, "--model", "b", "--input", "float", "--windows", 20) for each in _KERNELS
        )
        formula, estimate = (run["quantize_cycles"]["median"] for run in runs)
        print(f"{board:19}float32 {formula:6,}   --kernels hil {estimate:6,}   {formula / estimate:.1f}x")


def main() -> None:
    if data := os.environ.get("HIL_TEST_DATA"):
        for board, clock in _CLOCKS.items():
            _whole_models(Path(data, "models"), board, clock)
    else:
        print("For whole models, set HIL_TEST_DATA to a folder whose models/ has the MLPerf Tiny int8 files.")
    _input_quantization()
