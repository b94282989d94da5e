"""Splits a file of a recording into its blocks, stepping over damage."""

import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from ..errors import UnstallError
from ..probe.format import CHECKED_FROM, HEADER, MAGIC, VERSION, Block

# A real block is a few kilobytes, and a real file inflates at most tenfold.
MAX_BLOCK_BYTES = 16_000_000
MAX_INFLATION = 40
MAX_BLOCK_INFLATION = 100
INFLATION_FLOOR_BYTES = 1_000_000
MAX_INFLATED_BYTES = 4_000_000_000
# Each false start costs a checksum over what it claims to hold.
MAX_DAMAGED_PLACES = 10_000
MAX_CHECKS_PER_BYTE = 20


@dataclass
class Blocks:
    payloads: dict[int, dict[int, list[bytes]]] = field(default_factory=dict)  # by process, then block type
    damaged_bytes: int = 0


def split(data: bytes, name: str, last_samples: int | None = None) -> Blocks:
    """With `last_samples`, only so many of each process's blocks of samples are inflated and kept."""
    stored, damaged_bytes = _find(data, name)
    blocks = Blocks(damaged_bytes=damaged_bytes)
    allowance = min(MAX_INFLATED_BYTES, INFLATION_FLOOR_BYTES + MAX_INFLATION * len(data))
    for (process, block_type), found in stored.items():
        payloads = blocks.payloads.setdefault(process, {})[block_type] = []
        for is_deflated, body in found[-last_samples:] if last_samples and block_type == Block.SAMPLES else found:
            payload = _inflate(body, allowance, name) if is_deflated else body
            allowance -= len(payload)
            payloads.append(payload)
    return blocks


def _find(data: bytes, name: str) -> tuple[dict[tuple[int, int], list[tuple[bool, bytes]]], int]:
    """The sound blocks by process and type, and the bytes between them."""
    stored: dict[tuple[int, int], list[tuple[bool, bytes]]] = defaultdict(list)
    view, size = memoryview(data), len(data)
    offset = damaged_places = damaged_bytes = checked = 0
    while (body := offset + HEADER.size) <= size:
        magic, checksum, version, block_type, deflated, process, length = HEADER.unpack_from(data, offset)
        end = body + length
        if magic == MAGIC and end <= size and length <= MAX_BLOCK_BYTES:
            checked += length
            if zlib.crc32(view[offset + CHECKED_FROM : end]) == checksum:
                if version > VERSION:
                    raise UnstallError(
                        f"{name} is in recording format {version}, and this unstall reads up to {VERSION}.",
                        "Upgrade unstall.",
                    )
                stored[process, block_type].append((deflated, data[body:end]))
                offset = end
                continue
        damaged_places += 1
        patient = damaged_places < MAX_DAMAGED_PLACES and checked <= MAX_CHECKS_PER_BYTE * size
        resumed = data.find(MAGIC, offset + 1) if patient else -1
        if resumed < 0 and patient and magic == MAGIC and end > size:
            break  # still being written, or cut off by a kill
        resumed = size if resumed < 0 else resumed
        damaged_bytes += resumed - offset
        offset = resumed
    return stored, damaged_bytes


def _inflate(body: bytes, allowance: int, name: str) -> bytes:
    limit = min(allowance, MAX_BLOCK_BYTES, INFLATION_FLOOR_BYTES + MAX_BLOCK_INFLATION * len(body))
    inflater = zlib.decompressobj()
    with suppress(zlib.error):
        inflated = inflater.decompress(body, max(limit, 1))
        if inflater.eof:
            return inflated
    # Its checksum is right, so it was written like this.
    raise UnstallError(
        f"{name} holds a block that is not deflated data, or inflates far beyond any real recording's.",
        "It was not written by unstall: remove that file to read the rest.",
    )
