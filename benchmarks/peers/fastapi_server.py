import sys
import threading
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool
from work import SETTINGS, decode, encode, load_model

lock = threading.Lock()  # one predictor shared by threads answers wrongly


@asynccontextmanager
async def lifespan(app):
    app.state.predict = load_model()
    yield


app = FastAPI(lifespan=lifespan)


def answer(body):
    row = decode(body)
    with lock:
        return encode(app.state.predict([row]))


@app.post("/predict")
async def predict(request: Request):
    body = await request.body()
    return Response(answer(body) if SETTINGS.tuned else await run_in_threadpool(answer, body), 200)


if __name__ == "__main__":
    quiet = {"access_log": False, "proxy_headers": False, "server_header": False, "date_header": False}
    tuning = (
        {"workers": SETTINGS.processes, "timeout_worker_healthcheck": 3600, **quiet} if SETTINGS.tuned else {}
    )
    uvicorn.run("fastapi_server:app", port=int(sys.argv[-1]), **tuning)
