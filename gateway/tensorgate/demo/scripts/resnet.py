"""ResNet-18 in OneFlow, with the parameter names that timm and torchvision use."""

from typing import Any

import oneflow as flow
from oneflow import nn


def convolution(inputs: int, outputs: int, size: int, stride: int) -> tuple[Any, Any]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3, 1)
        self.downsample = nn.Sequential(*convolution(inputs, outputs, 1, 2)) if stride > 1 else nn.Identity()

    def forward(self, x: Any) -> Any:
        y = flow.relu(self.bn1(self.conv1(x)))
        return flow.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(3, 64, 7, 2)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, image: Any) -> Any:
        x = nn.functional.max_pool2d(flow.relu(self.bn1(self.conv1(image))), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean([2, 3]))


def build() -> ResNet18:
    return ResNet18()
