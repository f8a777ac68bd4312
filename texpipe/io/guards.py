"""Files for HDF5 to work through, where its C library would crash or hang."""

import io
import struct
from typing import Any

_HEAP_START, _HEAP_ITEM = struct.Struct("<4s4xQ"), struct.Struct("<H6xQ")


class PatientFile(io.FileIO):
    """Keeps a failed write to itself until HDF5 is done, which would crash while closing the file."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return memoryview(data).nbytes

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.failure:
            raise self.failure


class WaryFile(io.BufferedReader):
    """Checks each heap of text as it is read. These have no checksum, and HDF5 loops for ever on a wrong length."""

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer)
        if bytes(memoryview(buffer)[:5]) == b"GCOL\x01":
            self.seek(start)
            end = start + _HEAP_START.unpack(self.read(_HEAP_START.size))[1]
            while (position := self.tell()) + _HEAP_ITEM.size <= end:
                number, length = _HEAP_ITEM.unpack(self.read(_HEAP_ITEM.size))
                if not number and position + length != end:  # Item 0 is the free space, up to the end.
                    raise OSError("a heap of text is broken")
                self.seek(self.tell() + -(-length // 8) * 8 if number else end)
            self.seek(start + count)
        return count
