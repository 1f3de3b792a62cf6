"""No interpreter gives the stored outputs, and the board agrees with the reference."""

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing


def prove(evidence: Evidence) -> Finding | None:
    if not evidence.board_matches_reference or evidence.stored_matches_reference:
        return None
    others = (
        "no rounding" if evidence.header else "neither the reference, the optimized nor XNNPACK's kernels"
    )
    wrong = len(differing(evidence.stored, evidence.expected))
    return Finding(
        "The board is right. The stored outputs are not this model's for these windows.",
        f"the board equals {evidence.reference.name} in all {len(evidence.actual)} windows tried. The stored "
        f"outputs differ in {wrong}, and {others} would give them",
        "check that model, windows and outputs belong together, and record them again",
    )


CAUSE = Cause("stored-outputs", 100, prove)
