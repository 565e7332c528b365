"""python -m stages.learn NAME runs the job NAME of `tokenizers` in params.yaml."""

import tokmill

tokmill.run_stage("tokenizers")
