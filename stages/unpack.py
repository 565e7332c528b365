"""python -m stages.unpack NAME runs the job NAME of `unpacked` in params.yaml."""

import tokmill

tokmill.run_stage("unpacked")
