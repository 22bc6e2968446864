"""MLServer with its own scikit-learn runtime. The environment sets its workers and its batches."""

import asyncio
import os
import sys

import uvloop
from mlserver import MLServer, ModelSettings, Settings
from mlserver_sklearn import SKLearnModel

if __name__ == "__main__":
    port, batch = int(sys.argv[-1]), int(os.environ["BATCH"])
    settings = Settings(
        host="127.0.0.1",
        http_port=port,
        grpc_port=0,
        parallel_workers=int(os.environ["WORKERS"]),
        debug=False,
        metrics_endpoint=None,
    )
    batching = {"max_batch_size": batch, "max_batch_time": 0.002} if batch > 1 else {}
    model = ModelSettings(
        name="model", implementation=SKLearnModel, parameters={"uri": os.environ["MODEL"]}, **batching
    )
    uvloop.install()
    asyncio.run(MLServer(settings).start([model]))
