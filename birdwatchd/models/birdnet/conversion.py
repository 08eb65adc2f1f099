"""Makes a model of BirdNET's files and our element model."""

import hashlib
import struct
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from birdwatchd.errors import BirdwatchError
from birdwatchd.models.birdnet.classes import ANIMAL, BIRD, calls_at_night, kind_of
from birdwatchd.models.birdnet.look import FRAMES, HEAD_ROWS, BirdnetLook, Picture
from birdwatchd.models.birdnet.ranges import RangeNetwork
from birdwatchd.models.birdnet.source import BirdnetFiles
from birdwatchd.models.birdnet.translation import LiteFile, translate
from birdwatchd.models.bundle import Attachment, fingerprint
from birdwatchd.models.model import Model
from birdwatchd.models.species import DEFAULT_LANGUAGE
from birdwatchd.tracks.binding import Ints

# The classifier is known by its checksum, so its operators can be named by their numbers.
_PICTURES = ((2048, 278, 44, 47), (1024, 280, 85, 88))  # window, hop, the mel matrix, the power
_SCALE, _OFFSET, _HEAD = 93, 94, 375
# Where only one tensor is alive, and its width there.
_STAGES = {95: FRAMES, 238: 16, 295: 16, 314: 8, 333: 8, 352: 8, 371: 8, 374: 6}
# The range model comes in FP32 and FP16. The first is known by its checksum, and both by their weights in FP16.
_RANGES_SHA256 = {
    "33aea6d21cc887d2414e9596d2531a480a3e5f4770c22aa257f217fb757d4653",
    "49e53aae42f612d92cf6b3241dc18693dae2f2f483a6adeab5b066a1300a0ab4",
}

CARD = """# BirdNET 2.4 for birdwatchd

Model {id}: {birds:,} birds and {animals} other animals, with names in {languages}.

## Credit and licence

The network, the range model and the names are BirdNET 2.4, by the K. Lisa Yang Center for Conservation
Bioacoustics at the Cornell Lab of Ornithology, and Chemnitz University of Technology:
https://zenodo.org/records/15050749

They are licensed CC BY-NC-SA 4.0 (https://creativecommons.org/licenses/by-nc-sa/4.0/), and so is this file:
give credit, share alike, and make no commercial use. `birdwatchd model birdnet` changed their form: the
convolutions to ONNX, the last layer to 16-bit integers, and the range model to 16-bit floats.

The element HMMs of {elements} species are from the birdwatchd model {base}, whose card follows.

---

"""


def _in_runs(rows: np.ndarray) -> list[Attachment]:
    return [Attachment.of(rows[first : first + HEAD_ROWS]) for first in range(0, len(rows), HEAD_ROWS)]


def _ranges(files: BirdnetFiles, order: Ints) -> RangeNetwork:
    try:
        file = LiteFile(files.ranges)
        layers = [
            np.column_stack([file.constant(tensor).astype(np.float16) for tensor in one.inputs[1:]])
            for one in file.of_kind("FULLY_CONNECTED")
        ]
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        layers = []
    digests = {hashlib.sha256(data).hexdigest() for data in (files.ranges, b"".join(map(bytes, layers)))}
    if not digests & _RANGES_SHA256:
        raise BirdwatchError(f"{files.ranges_name} is damaged, or is not the range model of BirdNET 2.4")
    night_birds = np.flatnonzero(
        [calls_at_night(files.names[DEFAULT_LANGUAGE][row]) for row in order]
    ).tolist()
    return RangeNetwork(list(map(Attachment.of, layers[:-1])), night_birds, _in_runs(layers[-1][order]))


def _pictures(file: LiteFile) -> list[Picture]:
    def operand(operator: int) -> np.ndarray:
        return file.constant(file.operators[operator].inputs[1])

    pictures = []
    for plane, (window, hop, matrix, power) in enumerate(_PICTURES):
        mel = operand(matrix)[::-1]
        numbers = operand(power), operand(_SCALE)[plane], operand(_OFFSET)[plane]
        used = np.ascontiguousarray(mel[:, : np.flatnonzero(mel.any(0))[-1] + 1])
        pictures.append(Picture(window, hop, used, *map(float, numbers)))
    return pictures


def convert(files: BirdnetFiles, base: Model) -> Model:
    """`base` gives the tracker and the element HMMs. Raises BirdwatchError."""
    kinds = [kind_of(name) for name in files.classes]
    order = np.argsort(kinds, kind="stable")
    ranges, file = _ranges(files, order), LiteFile(files.classifier)
    weights, bias = (file.constant(tensor) for tensor in file.operators[_HEAD].inputs[1:])
    scale = np.maximum(weights.max(1), -weights.min(1)) / np.float32(np.iinfo(np.int16).max)
    head = np.array([np.rint(weights[row] / scale[row]).astype(np.int16) for row in order])
    look = BirdnetLook(
        classes=[files.classes[row] for row in order],
        birds=kinds.count(BIRD),
        animals=kinds.count(ANIMAL),
        names={
            language: Attachment.of("\n".join(names[row] for row in order))
            for language, names in sorted(files.names.items())
        },
        ranges=ranges,
        pictures=_pictures(file),
        trunk=[
            Attachment.of(translate(file, file.operators[first:end], _STAGES[first]))
            for first, end in pairwise(_STAGES)
        ],
        head=_in_runs(head),
        head_scale=scale[order],
        head_bias=bias[order],
    )
    model = replace(base, look=look, earlier=[], lessons=None)
    return replace(model, id=fingerprint(model))


def card(model: Model, base: Model) -> str:
    look = model.birdnet
    assert look
    return CARD.format(
        id=model.id,
        birds=look.birds,
        animals=look.animals,
        languages=", ".join(look.names),
        elements=len(base.birds),
        base=base.id,
    )
