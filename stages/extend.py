"""python -m stages.extend NAME runs the job NAME of `extensions` in params.yaml."""

import tokmill

tokmill.run_stage("extensions")
