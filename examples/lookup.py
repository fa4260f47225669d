#!/usr/bin/python3
"""Prints a host's endpoints and paths, and a pool's members. Needs dnspython.

usage: lookup.py HOST POOL
"""

import socket
import sys

import dns.message
import dns.rcode

DNS_SOCKET = "/run/ibarp/dns.sock"
ZONE = "ib.internal"
MAX_REPLY = 65535

Record = dict[str, str]


class NotFoundError(LookupError):
    """There is no such host, pool or service."""


class DeadError(NotFoundError):
    """The host is known, but has no live endpoint."""


class TryAgainError(OSError):
    """The trouble is on this host, and says nothing of the target."""


def ask(name: str) -> dns.message.Message:
    """Sends a TXT query to the DNS socket, on which any user may ask."""
    query = dns.message.make_query(name, "TXT", payload=MAX_REPLY).to_wire()
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
            server.settimeout(3)
            server.connect(DNS_SOCKET)
            server.send(len(query).to_bytes(2, "big") + query)
            reply = server.recv(MAX_REPLY)
    except OSError as error:
        raise TryAgainError(f"no answer from {DNS_SOCKET}: {error}") from error
    if not reply:
        raise TryAgainError("this user has too many lookups under way")
    return dns.message.from_wire(reply)


def lookup(name: str, version: str) -> list[Record]:
    """Returns the records of one format at a name in the zone, best first."""
    reply = ask(f"{name}.{ZONE}")
    if reply.rcode() == dns.rcode.NXDOMAIN:
        raise NotFoundError(f"{name}: not found")
    if reply.rcode() != dns.rcode.NOERROR:
        raise TryAgainError(f"{name}: the server answers {reply.rcode().name}")

    texts = [txt.strings[0].decode() for rrset in reply.answer for txt in rrset]
    ours = [text for text in texts if text.startswith(f"v={version} ")]
    if not ours:
        raise DeadError(f"{name}: the host has no live endpoint")
    records = [dict(field.split("=", 1) for field in text.split()) for text in ours]
    return sorted(records, key=lambda record: int(record["pref"]))


def main(host: str, pool: str) -> None:
    for endpoint in lookup(host, "ib1"):
        print("endpoint", endpoint.get("gid"), "has LID", endpoint.get("lid"))
    for path in lookup(f"_path.{host}", "ibpath1"):
        print("path from", path["dev"], "to LID", path["dlid"], "has MTU", path["mtu"])
    for member in lookup(f"{pool}.svc", "ibsvc1"):
        print("member", member.get("node"), "is at", member.get("ip"), member.get("port"))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], sys.argv[2])
    except (NotFoundError, TryAgainError) as failure:
        sys.exit(str(failure))
