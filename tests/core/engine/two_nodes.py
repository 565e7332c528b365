"""A Ray cluster of two nodes on loopback. Prints its address and the second raylet's process id.

Each line of standard input replaces the second node by one that lacks the variables named there, and prints again.
The cluster stops when that input closes.
"""

import os
import sys
import time
from unittest import mock

from ray.cluster_utils import Cluster

from tokmill.core.engine.cluster import no_dashboard_process

NODE = {"num_cpus": 1, "object_store_memory": 200 * 2**20, "node_ip_address": "127.0.0.1", "include_dashboard": False}
NOTICES_DEATH_SOON = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}


def add_node(lacking=()):
    with mock.patch.dict(os.environ, {name: os.environ[name] for name in os.environ.keys() - lacking}, clear=True):
        node = cluster.add_node(**NODE)
    while sum(each["Alive"] for each in cluster.global_state.node_table()) > 2:
        time.sleep(0.1)
    print(cluster.address, node.all_processes["raylet"][0].process.pid, flush=True)
    return node


with no_dashboard_process():
    cluster = Cluster(initialize_head=True, head_node_args=NODE | {"_system_config": NOTICES_DEATH_SOON})
second = add_node()
for line in sys.stdin:
    cluster.remove_node(second, allow_graceful=False)
    second = add_node(line.split())
cluster.shutdown()
