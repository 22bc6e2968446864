import os

from work import SETTINGS, decode, encode, load_model

os.environ["MOSEC_LOG_LEVEL"] = "error" if SETTINGS.tuned else "info"
os.environ["MOSEC_TIMEOUT"] = "60000"

import mosec


class Model(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.predict = load_model()

    def deserialize(self, data):
        return decode(data)

    def forward(self, data):
        if SETTINGS.batch == 1:
            return encode(self.predict([data]))
        outputs = self.predict(data)
        return [encode(outputs, row) for row in range(len(data))]

    def serialize(self, data):
        return data


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(Model, num=SETTINGS.processes, max_batch_size=SETTINGS.batch, max_wait_time=1)
    server.run()
