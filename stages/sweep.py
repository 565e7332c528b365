"""python -m stages.sweep NAME runs the job NAME of `sweeps` in params.yaml."""

import tokmill

tokmill.run_stage("sweeps")
