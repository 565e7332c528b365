"""python -m stages.shard NAME runs the job NAME of `shards` in params.yaml."""

import tokmill

tokmill.run_stage("shards")
