"""The chunks of a WAV file: where recorders put their notes, and where a dead battery shows."""

import io
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

_CHUNK_HEADERS = {b"RIFF": struct.Struct("<4sI"), b"RIFX": struct.Struct(">4sI")}
_CHUNK_HEADERS[b"RF64"] = _CHUNK_HEADERS[b"RIFF"]
_MAX_CHUNKS = 1000
_MAX_TRAILER_BYTES = 4096  # tags that editors append after the last chunk


class Chunk(NamedTuple):
    name: bytes
    start: int  # of its content, in bytes
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size + self.size % 2


class Samples(NamedTuple):
    start: int  # in bytes
    size: int  # as far as the file has them
    unfinished: bool  # they run on past what the header says


class Tail(io.FileIO):
    """A file from `start` to its end, as if that were all of it."""

    def __init__(self, path: Path, start: int) -> None:
        super().__init__(path)
        self._start = start
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return super().seek(offset + (self._start if whence == os.SEEK_SET else 0), whence) - self._start

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)


def is_wav(file: BinaryIO) -> bool:
    """An AVI is made of such chunks too."""
    file.seek(0)
    head = file.read(12)
    return head[:4] in _CHUNK_HEADERS and head[8:] == b"WAVE"


def chunks(file: BinaryIO) -> Iterator[Chunk]:
    """The chunks in order, up to the first bytes that are not one. None if the file is not WAV."""
    if not is_wav(file):
        return
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = _CHUNK_HEADERS[file.read(4)]
    position, long_size = 12, None
    for _ in range(_MAX_CHUNKS):
        if position + header.size > length:
            return
        file.seek(position)
        name, size = header.unpack(file.read(header.size))
        if name == b"ds64":  # RF64 has the length of its samples here
            long_size = int.from_bytes(file.read(16)[8:], "little")
        chunk = Chunk(
            name, position + header.size, long_size if name == b"data" and long_size is not None else size
        )
        if name != b"data" and (not name[:3].isalnum() or chunk.start + size > length):
            return
        yield chunk
        position = chunk.end


def samples(file: BinaryIO) -> Samples | None:
    """Where they are. Recorders write the length last, so after a power cut the header says too little."""
    layout, length = list(chunks(file)), file.seek(0, os.SEEK_END)
    data = next((chunk for chunk in layout if chunk.name == b"data"), None)
    if data is None:
        return None
    unfinished = data is layout[-1] and length - data.end > _MAX_TRAILER_BYTES
    return Samples(
        data.start, (length if unfinished else min(length, data.start + data.size)) - data.start, unfinished
    )
