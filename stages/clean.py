"""python -m stages.clean NAME runs the job NAME of `cleaned` in params.yaml."""

import tokmill

tokmill.run_stage("cleaned")
