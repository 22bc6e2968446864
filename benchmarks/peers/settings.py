"""What the benchmark tells a peer. Import it before numpy, which reads the thread counts once."""

import json
import os
from types import SimpleNamespace

SETTINGS = SimpleNamespace(**json.loads(os.environ["PEER"]))

if SETTINGS.tuned:
    pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
    os.environ |= dict.fromkeys(pools, str(SETTINGS.threads)) | SETTINGS.engine_environ
    os.environ |= {
        "FLAGS_eager_delete_tensor_gb": "-1" if SETTINGS.workload in ("housing", "digits") else "0.001"
    }
