"""The same work in PyTorch, with its data already in memory. Prints seconds per call.

torch_peer.py eager|compile  step float32|bfloat16  |  mmd ROWS WIDTH  |  resnet BATCH
                           |  head WIDTH source-only|c2dan
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from timing import median_seconds
from torch import nn
from torch.nn import functional

Work = Callable[[], object]


def tuned(function: Any, compiled: bool, frozen: bool = False) -> Any:
    """Freezing lets the compiler fold batch norm, prepack weights and fuse into oneDNN."""
    return (
        torch.compile(function, dynamic=False, options={"freezing": frozen})
        if compiled
        else function
    )


def mmd(pooled: Any, pairs: Any) -> Any:
    """The paper's conventions, through one matrix product. `pairs` indexes the upper triangle."""
    gram = pooled @ pooled.T
    norms = gram.diagonal()
    distances = (norms[:, None] + norms - 2 * gram).clamp_min(0)
    bandwidth = distances.detach().flatten()[pairs].median()
    kernels: Any = sum(torch.exp(distances * (-(2.0**u) / bandwidth)) for u in range(-2, 3))
    half = len(pooled) // 2
    signs = torch.cat([pooled.new_ones(half), -pooled.new_ones(half)]) / half
    return (kernels * (signs[:, None] * signs)).sum() / 5


def upper_triangle(rows: int) -> Any:
    i, j = torch.triu_indices(rows, rows, 1, device=torch.get_default_device())
    return i * rows + j


def mmd_work(compiled: bool, rows: str, width: str) -> Work:
    pooled = torch.randn(2 * int(rows), int(width), requires_grad=True)
    loss, pairs = tuned(mmd, compiled), upper_triangle(len(pooled))
    return lambda: torch.autograd.grad(loss(pooled, pairs), pooled)


def c2dan_loss(layers: list[Any], residual: Any, domain: Any, labels: Any, pairs: Any) -> Any:
    """`layers` end in fc7 and fc8, and each has an MMD."""
    *_, fc7, fc8 = layers
    domains = torch.arange(128, device=fc7.device) // 64
    loss = functional.cross_entropy(fc8[:64] + residual(fc8[:64]), labels)
    loss = loss + 0.1 * functional.cross_entropy(domain(fc7.detach()), domains)
    confused = functional.linear(fc7, domain.weight.detach(), domain.bias.detach())
    logs = fc8[64:].float().log_softmax(1)
    loss = loss - 0.1 * confused.log_softmax(1).mean() - 0.2 * (logs.exp() * logs).sum(1).mean()
    with torch.autocast(fc7.device.type, enabled=False):
        return loss + sum(mmd(features.float(), pairs) for features in layers)


def step_work(compiled: bool, precision: str, layout: Any = torch.channels_last) -> Work:
    def pooled() -> list[Any]:
        return [nn.ReLU(True), nn.MaxPool2d(3, 2), nn.LocalResponseNorm(5, 1e-4, 0.75)]

    frozen = nn.Sequential(
        nn.Conv2d(3, 96, 11, 4),
        *pooled(),
        nn.Conv2d(96, 256, 5, padding=2, groups=2),
        *pooled(),
        nn.Conv2d(256, 384, 3, padding=1),
        nn.ReLU(True),
    )
    frozen = frozen.requires_grad_(False).eval().to(memory_format=layout)
    to_fc6 = nn.Sequential(
        nn.Conv2d(384, 384, 3, padding=1, groups=2),
        nn.ReLU(True),
        nn.Conv2d(384, 256, 3, padding=1, groups=2),
        nn.ReLU(True),
        nn.MaxPool2d(3, 2),
        nn.Flatten(),
        nn.Linear(9216, 4096),
        nn.ReLU(True),
        nn.Dropout(),
    ).to(memory_format=layout)
    to_fc7 = nn.Sequential(nn.Linear(4096, 4096), nn.ReLU(True), nn.Dropout())
    to_fc8, domain = nn.Linear(4096, 31), nn.Linear(4096, 2)
    residual = nn.Sequential(nn.Linear(31, 31), nn.ReLU(), nn.Linear(31, 31))
    trained = nn.ModuleList([to_fc6, to_fc7, to_fc8, domain, residual])
    optimiser = torch.optim.SGD(trained.parameters(), 0.001, momentum=0.9, fused=True)
    images = torch.randn(128, 3, 227, 227).contiguous(memory_format=layout)
    device = images.device.type
    labels, pairs = torch.randint(31, (64,)), upper_triangle(128)

    def total_loss(conv3: Any) -> Any:
        fc6 = to_fc6(conv3)
        fc7 = to_fc7(fc6)
        return c2dan_loss([fc6, fc7, to_fc8(fc7)], residual, domain, labels, pairs)

    lower, upper = tuned(frozen, compiled, frozen=True), tuned(total_loss, compiled)

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            with torch.no_grad():
                conv3 = lower(images)
            loss = upper(conv3)
        loss.backward()
        optimiser.step()

    return step


def head_work(compiled: bool, width: str, method: str) -> Work:
    """A step on a frozen backbone's features: source-only, or c2dan."""
    to_fc7 = nn.Sequential(nn.Linear(int(width), 256), nn.ReLU(True), nn.Dropout())
    to_fc8, domain = nn.Linear(256, 31), nn.Linear(256, 2)
    residual = nn.Sequential(nn.Linear(31, 31), nn.ReLU(), nn.Linear(31, 31))
    trained = nn.ModuleList([to_fc7, to_fc8, domain, residual])
    optimiser = torch.optim.SGD(trained.parameters(), 0.001, 0.9, weight_decay=5e-4, fused=True)
    features = torch.rand(128 if method == "c2dan" else 64, int(width))
    labels, pairs = torch.randint(31, (64,)), upper_triangle(128)

    def total_loss() -> Any:
        fc8 = to_fc8(fc7 := to_fc7(features))
        if method != "c2dan":
            return functional.cross_entropy(fc8, labels)
        return c2dan_loss([fc7, fc8], residual, domain, labels, pairs)

    loss = tuned(total_loss, compiled)

    def step() -> None:
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return step


def unit(channels: int, outputs: int, kernel: int, stride: int = 1) -> list[Any]:
    return [
        nn.Conv2d(channels, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
    ]


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *unit(channels, width, 1),
            nn.ReLU(True),
            *unit(width, width, 3, stride),
            nn.ReLU(True),
            *unit(width, 4 * width, 1),
        )
        self.shortcut = nn.Sequential(
            *(unit(channels, 4 * width, 1, stride) if channels != 4 * width else [])
        )

    def forward(self, x: Any) -> Any:
        return (self.branch(x) + self.shortcut(x)).relu_()


def resnet50() -> Any:
    layers, channels = [*unit(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(channels, 64 << stage, 2 if stage and not block else 1))
            channels = 256 << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)).eval()


def resnet_work(compiled: bool, batch: str) -> Work:
    torch.set_grad_enabled(False)
    net = tuned(resnet50().to(memory_format=torch.channels_last), compiled, frozen=True)
    images = torch.randn(int(batch), 3, 224, 224).contiguous(memory_format=torch.channels_last)
    return lambda: net(images)


if __name__ == "__main__":
    mode, name, *arguments = sys.argv[1:]
    print(median_seconds(globals()[f"{name}_work"](mode == "compile", *arguments)))
