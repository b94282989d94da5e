"""Gives a trial a loopback of its own and nothing else. Only for the trial runner: it changes the calling process."""

import fcntl
import os
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path

import psutil

from ..probe import linux
from . import kernel

# Cached downloads load at once instead of after retries, and ranks do not look for an interface that is gone.
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
_SET_FLAGS, _SET_ADDRESS, _SET_MASK, _UP = 0x8914, 0x8916, 0x891C, 1
# The services that name users and share a GPU.
_NEEDED_SOCKET = re.compile("nscd|/sss/|userdb|nslcd|nvidia")
_FAILURES = ("OutNoRoutes", "AttemptFails", "NoPorts")


def leave_network(scratch: Path) -> None:
    """In a mount namespace of its own. The machine keeps its name and addresses, since ranks meet by them."""
    interfaces = psutil.net_if_addrs().values()
    own = {each.address for addresses in interfaces for each in addresses if each.family == socket.AF_INET}
    _cover_sockets()
    kernel.leave_shared_network()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        for number, address in enumerate(sorted(own - {"127.0.0.1"})):
            for request, value in (_SET_ADDRESS, address), (_SET_MASK, "255.255.255.255"):
                label = f"lo:{number}".encode()
                fcntl.ioctl(
                    control, request, struct.pack("16sH2x4s16x", label, socket.AF_INET, socket.inet_aton(value))
                )
    with suppress(OSError):  # without it, only a name server would know the machine's name
        hosts = scratch / "hosts"
        hosts.write_bytes(Path("/etc/hosts").read_bytes() + f"\n127.0.0.1 {socket.gethostname()}\n".encode())
        kernel.cover("/etc/hosts", str(hosts))


def _cover_sockets() -> None:
    """A socket in the file system reaches a database or a container engine without any network."""
    rows = Path(linux.PROC, "net/unix").read_bytes().splitlines()
    named = {os.fsdecode(b"/" + row.partition(b" /")[2]) for row in rows}
    mounted = {str(path) for pattern in ("*", "*/*") for path in Path("/run").glob(pattern)}
    for path in named | mounted:
        with suppress(OSError):
            if Path(path).is_socket() and not _NEEDED_SOCKET.search(path):
                kernel.cover(path, os.devnull)


def was_missed() -> bool:
    """Whether the kernel has counted a packet that had nowhere to go."""
    rows = [row.split() for row in Path(linux.PROC, "self/net/snmp").read_text().splitlines()]
    counts = (
        pair for names, values in zip(rows[::2], rows[1::2], strict=True) for pair in zip(names, values, strict=True)
    )
    return any(name in _FAILURES and value != "0" for name, value in counts)
