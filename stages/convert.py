"""python -m stages.convert NAME runs the job NAME of `conversions` in params.yaml."""

import tokmill

tokmill.run_stage("conversions")
