"""python -m stages.planes NAME runs the job NAME of `planes` in params.yaml."""

import tokmill

tokmill.run_stage("planes")
