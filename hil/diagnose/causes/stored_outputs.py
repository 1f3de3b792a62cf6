"""The board computes the model, and the stored outputs differ. Either may be out of date."""

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing

_ROUNDING_STEPS = 2


def prove(evidence: Evidence) -> Finding | None:
    if not evidence.board_matches_reference or evidence.stored_matches_reference:
        return None
    wrong = len(differing(evidence.stored, evidence.expected))
    proof = (
        f"the board equals {evidence.reference.name} in all {len(evidence.actual)} windows tried. The stored "
        f"outputs differ in {wrong}, and no usual mistake in the windows or the rounding gives them"
    )
    if evidence.header is None:
        return Finding(
            "The stored outputs are not those of this model for these windows. The model, the windows or "
            "the outputs may be the one that is out of date.",
            proof,
            "find out which model and which input bytes made the stored outputs, and compare them with these",
        )
    # A header is written by the user's own script, so its constants are as much in doubt as its outputs.
    # Only a large error in a single window, with all others exact, is unlikely to come from a constant.
    largest = np.abs(evidence.stored.astype(int) - evidence.expected).max()
    is_isolated = wrong == 1 < len(evidence.stored) and largest > _ROUNDING_STEPS
    return Finding(
        f"The constants in {evidence.header.path.name} do not give the outputs stored in it. The weights, "
        "biases or scales may be stale or wrongly exported, or the windows or outputs may be. "
        "hil cannot tell which.",
        proof,
        "compare the header's arrays with the .tflite file, which `hil run` can test by itself. New outputs "
        "made from this header would only hide a wrong constant",
        cause=None if is_isolated else "unknown",
    )


CAUSE = Cause("stored-outputs", 100, prove)
