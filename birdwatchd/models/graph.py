"""An ONNX network, run on the calling thread."""

from functools import cached_property
from typing import Any

import onnxruntime

from birdwatchd.tracks.binding import Floats

onnxruntime.set_default_logger_severity(3)


class Graph:
    """Maps a batch, its input `x`, to its only output."""

    def __init__(self, serialised: bytes) -> None:
        self.serialised = serialised

    @cached_property
    def session(self) -> Any:
        options = onnxruntime.SessionOptions()
        # A pool's threads spin between calls, which costs far more than these small networks do.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it keeps a plan for every batch size that it meets
        options.enable_cpu_mem_arena = False  # it never gives back what a chorus took
        return onnxruntime.InferenceSession(self.serialised, options, providers=["CPUExecutionProvider"])

    def __call__(self, batch: Floats) -> Floats:
        return self.session.run(None, {"x": batch})[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.serialised,)
