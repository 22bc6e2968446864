import base64
import shutil
import socket

import grpc

from support.gateway import run
from tensorgate.formats.paddle_protobuf import PIPELINE_MESSAGES as MESSAGES

CONFIG = """\
http_port: {http}
rpc_port: {rpc}
op:
    first:
        concurrency: {concurrency}
        local_service_conf: {{model_config: model/, device_type: 0, devices: "", fetch_list: ["{output}"]}}
"""
SCRIPT = """\
class PhotoOp(Op):
    def init_op(self):
        self.seq = Sequential([{readers}])
        self.labels = open("imagenet.label").readlines()

    def postprocess(self, input_dicts, fetch_dict, data_id, log_id): ...

class Service(WebService):
    def get_pipeline_response(self, read_op):
        return PhotoOp(name="first", input_ops=[read_op])

Service(name="photos").run_service()
"""
READERS = """Resize(256), CenterCrop(224), RGB2BGR(), Transpose((2, 0, 1)), Div(255),
    Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], True)"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_two_services_become_one_working_config_on_their_own_ports(serve, demo, tmp_path):
    ports = {name: {"http": free_port(), "rpc": free_port()} for name in ("resnet-paddle", "housing")}
    for name, output, concurrency in (("resnet-paddle", "scores", 1), ("housing", "price", 2)):
        shutil.copytree(demo / name, tmp_path / name / "model")
        (tmp_path / name / "config.yml").write_text(
            CONFIG.format(**ports[name], output=output, concurrency=concurrency)
        )
    shutil.copy(demo / "imagenet.txt", tmp_path / "resnet-paddle/imagenet.label")
    (tmp_path / "resnet-paddle/web_service.py").write_text(SCRIPT.format(readers=READERS))
    result = run("migrate", "resnet-paddle/config.yml", "housing/config.yml", cwd=tmp_path)
    assert "check postprocess (web_service.py:1)" in result.stderr

    gateway = serve(tmp_path / "tensorgate.yaml")
    photo = {"key": ["image"], "value": [base64.b64encode((demo / "coffee.png").read_bytes()).decode()]}
    assert gateway.http.post("/photos/prediction", json=photo).json()["value"][0] == "['espresso']"
    assert len(gateway.describe("first")["workers"]) == 2
    house = {"key": ["x"], "value": [",".join("1" * 13)]}
    by_http = gateway.http.post(
        f"http://127.0.0.1:{ports['housing']['http']}/first/prediction", json=house
    ).json()
    with grpc.insecure_channel(f"127.0.0.1:{ports['housing']['rpc']}") as channel:
        call = channel.unary_unary(f"/{MESSAGES.name}.PipelineService/inference")
        by_grpc = MESSAGES.parse("Response", call(MESSAGES.new("Request", **house).SerializeToString()))
    assert (by_grpc.key, by_grpc.value) == (["price"], by_http["value"])
    assert "exists" in run("migrate", "housing/config.yml", cwd=tmp_path).stderr


def test_a_chain_with_an_unknown_reader_is_left_to_the_user_whole(tmp_path):
    (tmp_path / "config.yml").write_text(CONFIG.format(http=1, rpc=2, output="y", concurrency=1))
    (tmp_path / "service.py").write_text(SCRIPT.format(readers="Div(255), DetResize(640)"))
    result = run("migrate", tmp_path / "config.yml", "-o", "-")
    assert "unknown: DetResize(640)" in result.stderr
    assert "scale" not in result.stdout
