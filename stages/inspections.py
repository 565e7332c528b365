"""python -m stages.inspections NAME runs the job NAME of `inspections` in params.yaml."""

import tokmill

tokmill.run_stage("inspections")
