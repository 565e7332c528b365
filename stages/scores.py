"""python -m stages.scores NAME runs the job NAME of `scores` in params.yaml."""

import tokmill

tokmill.run_stage("scores")
