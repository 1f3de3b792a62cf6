"""hil's own firmware/infer119/infer119.c, with a generated header of weights."""

from hil.model.infer119 import infer119_code
from hil.runtime.generated import Codes, Generated, Networks, Targets, uses_smlad
from hil.spec import RunSpec
from hil.suite.suite import Suite
from hil.target.board import Board


class Infer119(Generated):
    @staticmethod
    def can_run(suite: Suite, board: Board, spec: RunSpec) -> bool:
        """The file calls CMSIS-NN, so any other kernel needs generated code."""
        return suite.firmware == "infer119" and spec.kernels != "hil" and not uses_smlad(board, spec)

    @staticmethod
    def generate(networks: Networks, targets: Targets) -> Codes:
        return infer119_code(networks, targets)
