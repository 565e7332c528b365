"""python -m stages.count NAME runs the job NAME of `corpora` in params.yaml."""

import tokmill

tokmill.run_stage("corpora")
