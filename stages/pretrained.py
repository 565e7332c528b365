"""python -m stages.pretrained NAME runs the job NAME of `pretrained` in params.yaml."""

import tokmill

tokmill.run_stage("pretrained")
