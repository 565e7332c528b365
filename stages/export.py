"""python -m stages.export NAME runs the job NAME of `exports` in params.yaml."""

import tokmill

tokmill.run_stage("exports")
