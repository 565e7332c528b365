"""python -m stages.parity NAME runs the job NAME of `parity` in params.yaml."""

import tokmill

tokmill.run_stage("parity")
