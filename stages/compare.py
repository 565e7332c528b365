"""python -m stages.compare NAME runs the job NAME of `comparisons` in params.yaml."""

import tokmill

tokmill.run_stage("comparisons")
