"""python -m stages.sft NAME runs the job NAME of `sft` in params.yaml."""

import tokmill

tokmill.run_stage("sft")
