"""A Ray cluster of two nodes on loopback. Prints its address, and stops when its standard input closes."""

import sys

from ray.cluster_utils import Cluster

from tokmill.core.engine.cluster import no_dashboard_process

NODE = {"num_cpus": 1, "object_store_memory": 200 * 2**20, "node_ip_address": "127.0.0.1", "include_dashboard": False}

with no_dashboard_process():
    cluster = Cluster(initialize_head=True, head_node_args=NODE)
cluster.add_node(**NODE)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
