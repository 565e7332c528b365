"""python -m stages.folds NAME runs the job NAME of `folds` in params.yaml."""

import tokmill

tokmill.run_stage("folds")
