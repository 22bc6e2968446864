"""Jobs as they were written for OneFlow 0.1 to 0.6."""

import argparse
from typing import Tuple  # noqa: UP035

import oneflow as flow
import oneflow.typing as tp
from oneflow.compatible import single_client

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=8)
BATCH = parser.parse_args().batch

flow.config.gpu_device_num(1)
config = flow.function_config()
config.default_data_type(flow.float)


def lenet(images):
    initializer = flow.truncated_normal(0.1)
    x = images
    for name, filters in (("conv1", 4), ("conv2", 6)):
        x = flow.layers.conv2d(
            x, filters, 5, padding="SAME", activation=flow.nn.relu, name=name, kernel_initializer=initializer
        )
        x = flow.nn.max_pool2d(x, ksize=2, strides=2, padding="SAME", data_format="NCHW")
    with flow.scope.namespace("head"):
        x = flow.layers.dense(flow.reshape(x, [BATCH, -1]), 16, activation=flow.nn.relu, name="dense1")
        return flow.layers.dense(flow.nn.dropout(x, rate=0.5), 10, name="dense2")


@flow.global_function(type="train")
def train(images: tp.Numpy.Placeholder((BATCH, 1, 28, 28))):
    flow.optimizer.SGD(flow.optimizer.PiecewiseConstantScheduler([], [0.1])).minimize(lenet(images))


@flow.global_function("predict", config)
def digits(
    images: tp.Numpy.Placeholder((BATCH, 1, 28, 28), dtype=flow.float),
    labels: tp.Numpy.Placeholder((BATCH,), dtype=flow.int32),
) -> Tuple[tp.Numpy, tp.Numpy]:  # noqa: UP006
    with flow.scope.placement("gpu", "0:0"):
        logits = lenet(images)
        return {"logits": logits, "loss": flow.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)}


@single_client.global_function()
def picture(image: tp.Numpy.Placeholder((1, 300, 451, 3), dtype=flow.float)) -> tp.Numpy:
    buffer = flow.tensor_to_tensor_buffer(image, instance_dims=3)
    decoded = flow.image_decode(buffer)
    return flow.tensor_buffer_to_tensor(decoded, dtype=flow.uint8, instance_shape=(300, 451, 3))


@flow.global_function()
def preprocess(files: tp.ListListNumpy.Placeholder((2, 1000000), dtype=flow.int8)) -> tp.ListNumpy:
    images = flow.image.decode(flow.tensor_list_to_tensor_buffer(files), color_space="RGB")
    images, _, _ = flow.image.Resize(
        images, target_size=40, keep_aspect_ratio=True, interpolation_type="bilinear"
    )
    return flow.image.CropMirrorNormalize(images, crop_h=32, crop_w=32, mean=[1.0, 2.0, 3.0], std=[2.0])


@flow.global_function()
def records():
    reader = flow.data.ofrecord_reader("data/part-0", batch_size=BATCH, data_part_num=1)
    ids = flow.data.OFRecordRawDecoder(reader, "ids", shape=[3], dtype=flow.int32)
    return flow.gather(flow.get_variable("table", shape=(20, 2), initializer=flow.zeros_initializer()), ids)


@flow.global_function()
def synthetic():
    left, right = (flow.data.decode_random((2,), flow.float, batch_size=BATCH) for _ in "ab")
    return left - right


@flow.global_function()
def lengths(x=flow.MirroredTensorDef((4, 100), dtype=flow.float)):  # noqa: B008
    return flow.math.reduce_sum(x, axis=1, keepdims=True)


@flow.global_function()
def centred(x: tp.Numpy.Placeholder((3, 2))):
    return x - flow.math.reduce_mean(x, axis=0, keepdims=True)


@flow.global_function()
def unsupported(x: tp.Numpy.Placeholder((3, 2))):
    return flow.math.polyval([1.0], x)


digits(open("a script's own run is skipped").read())  # noqa: SIM115
