"""An ONNX network, run on the calling thread."""

from functools import cache, cached_property
from typing import Any

import onnxruntime

from birdwatchd.tracks.binding import Floats

onnxruntime.set_default_logger_severity(3)


@cache
def _share_an_arena() -> None:
    place = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(
        place, onnxruntime.OrtArenaCfg({"initial_chunk_size_bytes": 1 << 24})
    )


def open_session(serialised: bytes, *, one_shape: bool = False) -> Any:
    """Sessions with `one_shape` keep their working memory, and share it: it would fragment the heap otherwise."""
    options = onnxruntime.SessionOptions()
    # A pool's threads spin between calls, which costs far more than these networks do.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for every batch size that it meets
    options.enable_cpu_mem_arena = False  # it never gives back what a chorus took
    if one_shape:
        _share_an_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    session = onnxruntime.InferenceSession(serialised, options, providers=["CPUExecutionProvider"])
    session._model_bytes = None  # kept only for a change of provider, and as large as the weights
    return session


class Graph:
    """Maps a batch, its input `x`, to its only output."""

    def __init__(self, serialised: bytes) -> None:
        self.serialised = serialised

    @cached_property
    def session(self) -> Any:
        return open_session(self.serialised)

    def __call__(self, batch: Floats) -> Floats:
        return self.session.run(None, {"x": batch})[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.serialised,)
