"""Reads and writes the bytes of a recording, as docs/recording.md lays them out."""

import struct

PROCESS, NOTE, STACK, SNAPSHOT, DEVICE, FINGERPRINT, COMMIT = 1, 2, 5, 13, 32, 71, 192
PRIVACY, FILE_STAMP = 320, 321


def header_size(content):
    return struct.unpack_from("<I", content, 12)[0]


def records_of(content):
    """The type, the fixed part and the tail of each."""
    at, committed = struct.unpack_from("<IQ", content, 12)
    while at < committed:
        kind, fixed, tail = struct.unpack_from("<III", content, at)
        yield kind, content[at + 16 :][:fixed], content[at + 16 + fixed :][:tail]
        at += 16 + -(-(fixed + tail) // 8) * 8


def head(kind, fixed_size, tail_size):
    check = (kind * 0x9E3779B1 ^ fixed_size * 0x85EBCA6B ^ tail_size * 0xC2B2AE35) & 0xFFFFFFFF
    return struct.pack("<IIII", kind, fixed_size, tail_size, check)


def record(kind, fixed, tail=b""):
    return head(kind, len(fixed), len(tail)) + fixed + tail + bytes(-(len(fixed) + len(tail)) % 8)


def extended(content, more, claimed=0):
    """The recording with more bytes at its end, and with `claimed` further ones in its length."""
    (committed,) = struct.unpack_from("<Q", content, 16)
    return content[:16] + struct.pack("<Q", committed + len(more) + claimed) + content[24:committed] + more
