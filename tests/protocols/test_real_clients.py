import re
import subprocess
from ctypes.util import find_library
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

CLIENTS = Path(__file__).parent / "clients"


def passes(*command, env=None):
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stderr[-1500:]
    return result.stdout


def test_tritonclient(gateway, python_with):
    python = python_with("triton", "tritonclient[http,grpc]==2.76.0")
    assert (
        passes(python, CLIENTS / "triton.py", f"127.0.0.1:{gateway.port}", gateway.grpc_address) == "done\n"
    )


@pytest.mark.soak
def test_the_kserve_client(gateway, python_with):
    python = python_with("kserve", "kserve==0.21.0")
    assert "done" in passes(
        python, CLIENTS / "kserve_client.py", f"127.0.0.1:{gateway.port}", gateway.grpc_address
    )


def test_paddle_servings_pipeline_client(gateway, python_with, package_files):
    python = python_with("paddle-serving", "grpcio", "protobuf==3.20.3", "six")
    port = re.search(r"gRPC on port (\d+), for obey", gateway.log)[1]
    script = (
        CLIENTS / "paddle_serving.py",
        package_files("paddle-serving-server==0.9.0"),
        f"127.0.0.1:{port}",
    )
    assert passes(python, *script).endswith("done\n")


def test_perf_analyzer_completes_a_run(gateway, package_files):
    if not find_library("b64"):
        pytest.skip("perf_analyzer needs the system library libb64")
    (program,) = (
        file for file in package_files("tritonclient==2.41.1").rglob("perf_analyzer") if file.is_file()
    )
    libraries = {"LD_LIBRARY_PATH": package_files("nvidia-cuda-runtime-cu12") / "nvidia/cuda_runtime/lib"}
    for protocol, address in (("http", f"127.0.0.1:{gateway.port}"), ("grpc", gateway.grpc_address)):
        brief = ("--measurement-interval", "200", "--stability-percentage", "999")
        report = passes(program, "-m", "housing", "-i", protocol, "-u", address, *brief, env=libraries)
        assert re.search(r"Successful request count: [1-9]", report)


def test_grpc_has_health_and_reflection(gateway):
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        for service in ("", "obey"):
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert reply.status == reply.SERVING
        database = ProtoReflectionDescriptorDatabase(channel)
        assert "inference.GRPCInferenceService" in database.get_services()
        assert database.FindFileContainingSymbol("inference.ModelInferRequest").package == "inference"
