"""Starts MLServer with its own scikit-learn runtime. The environment sets its workers and its batches."""

import json
import os
import sys
from pathlib import Path

port, batch, file = int(sys.argv[-1]), int(os.environ["BATCH"]), Path(os.environ["MODEL"])
(folder := file.with_name(f"mlserver-{os.environ['WORKERS']}-{batch}")).mkdir(exist_ok=True)
server = {"host": "127.0.0.1", "http_port": port, "grpc_port": 0, "metrics_endpoint": None, "debug": False}
model = {"name": "model", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": str(file)}}
batching = {"max_batch_size": batch, "max_batch_time": 0.002} if batch > 1 else {}
(folder / "settings.json").write_text(json.dumps(server | {"parallel_workers": int(os.environ["WORKERS"])}))
(folder / "model-settings.json").write_text(json.dumps(model | batching))
os.chdir(folder)
os.execv(command := Path(sys.executable).with_name("mlserver"), [command, "start", folder])
