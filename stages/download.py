"""python -m stages.download NAME runs the job NAME of `downloads` in params.yaml."""

import tokmill

tokmill.run_stage("downloads")
