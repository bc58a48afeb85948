import subprocess
import sys
from pathlib import Path

from tests.faults import processes
from tests.server.lab import eventually
from tests.server.network import UNSHARE, Machine, require_namespaces


def test_a_slow_link_that_loses_packets_gives_right_answers(lab, heavy):
    """Both of the hub's links have a round trip of 100 ms; all share 50 Mbit/s and lose 1%."""
    require_namespaces()
    site = Machine(lab, *UNSHARE)
    site.run("ip", "link", "set", "lo", "mtu", "1500", "gso_max_size", "1500")
    site.run("sh", "-c", "tc qdisc add dev lo root tbf rate 50mbit burst 32k latency 200ms")
    site.run("nft", "add table inet t; add chain inet t c { type filter hook input priority 0; }")
    site.run("nft", "add rule inet t c numgen random mod 100 == 0 counter drop")
    lab.address = "127.0.0.1:7070"
    lab.start_hub(prefix=site.prefix)
    delay = Path(__file__).with_name("delay.py")
    lab.start(*site.prefix, sys.executable, delay, 7071, 7070, 0.05).expect("ready")
    lab.address = "127.0.0.1:7071"
    agent = lab.join("a", prefix=site.prefix)

    subprocess.run(
        [*site.prefix, "ferry", *heavy, "--server", lab.address], check=True, timeout=120
    )
    assert "counter packets 0 " not in site.run("nft", "list ruleset")
    eventually(lambda: processes.workers_of(agent) == [])
