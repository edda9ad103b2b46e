"""A private network, with two bridges that each worker's own namespace is joined to.

The server is on one and the ledger on the other, so a worker that has lost the server still has
effects that the soak sees.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from soak_support import wait_for

SUBNETS = {"server": "10.77.0", "ledger": "10.77.1"}
SERVER, LEDGER = (f"{subnet}.1" for subnet in SUBNETS.values())


def run_isolated(command: list[str]) -> int:
    """Gives `command` a scratch folder as its last word. All that it starts ends with it."""
    for program in ("setpriv", "unshare", "nsenter", "ip"):
        if not shutil.which(program):
            sys.exit(f"soak: {program} is not on the path. Install util-linux and iproute2.")
    folder = tempfile.mkdtemp(prefix="jobwick-soak.")
    isolate = "setpriv --pdeathsig KILL unshare --map-root-user --net --ipc --pid --fork"
    status = subprocess.call(
        [*isolate.split(), "--mount-proc", "--kill-child", *command, folder],
        env={name: value for name, value in os.environ.items() if "_proxy" not in name.lower()},
    )
    if status == 0:
        shutil.rmtree(folder)
    else:
        print(f"soak: the logs and the server's data are in {folder}", file=sys.stderr)
    return status


def ip(words: str, prefix: tuple[str, ...] = ()) -> None:
    subprocess.run([*prefix, "ip", *words.split()], check=True)


def make_bridges() -> None:
    ip("link set dev lo up")
    # Only the bridge may answer for the server, or a port that has left it would still get through.
    Path("/proc/sys/net/ipv4/conf/all/rp_filter").write_text("1")
    for number, (bridge, subnet) in enumerate(SUBNETS.items()):
        # Left to itself, a bridge takes the address of a port, and changes it when that one leaves.
        ip(f"link add name {bridge} address 02:00:00:00:00:0{number + 1} type bridge")
        ip(f"address add {subnet}.1/24 dev {bridge}")
        ip(f"link set dev {bridge} up")


class Host:
    """A network namespace. A command that starts with `enter` runs in it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        namespace, ours = Path(f"/proc/{self.holder.pid}/ns/net"), Path("/proc/self/ns/net")
        wait_for("a namespace", lambda: namespace.readlink() != ours.readlink())
        self.enter = ("nsenter", f"--net={namespace}")
        for bridge in SUBNETS:
            port = f"{bridge}{number}"
            ip(f"link add name {port} type veth peer name {bridge} netns {self.holder.pid}")
            ip(f"link set dev {port} master {bridge} up")
            ip(f"address add {self.address(bridge)}/24 dev {bridge}", self.enter)
            ip(f"link set dev {bridge} up", self.enter)

    def address(self, bridge: str) -> str:
        return f"{SUBNETS[bridge]}.{10 + self.number}"

    def partition(self) -> None:
        """Drops every packet to and from the server. The link stays up, so neither end is told."""
        ip(f"link set dev server{self.number} nomaster")

    def heal(self) -> None:
        ip(f"link set dev server{self.number} master server")

    def reaches_server(self, port: int) -> bool:
        probe = f"import socket; socket.create_connection(({SERVER!r}, {port}), 1.5)"
        command = [*self.enter, sys.executable, "-c", probe]
        return subprocess.call(command, stderr=subprocess.DEVNULL) == 0

    def close(self) -> None:
        self.holder.kill()
        self.holder.wait()
