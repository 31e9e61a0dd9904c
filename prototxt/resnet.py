"""torchvision's ResNet-50 (He et al., CVPR 2016; stride in the 3 x 3 layers), under its names."""

from caffe import layers as L
from caffe import params as P

from .blocks import MSRA, Builder, Shape, Top, stage_of

BLOCKS = {"layer1": 3, "layer2": 4, "layer3": 6, "layer4": 3}


def unit(
    net: Builder, names: tuple[str, str], bottom: Top, outputs: int, kernel: int, stride: int = 1
) -> Top:
    """Convolution and batch norm. The statistics stay ImageNet's, also when fine-tuning."""
    conv, norm = names
    rate = net.rates(conv)[0]
    # Short products gain nothing from rounding, and on wide images Winograd's method gains more.
    by_winograd = (kernel, stride) == (3, 1) and stage_of(conv) == "layer2"
    rounds = net.int8 and stage_of(conv) not in ("conv1", "layer1") and not by_winograd
    x = L.Convolution(
        bottom,
        num_output=outputs,
        kernel_size=kernel,
        stride=stride,
        pad=kernel // 2,
        bias_term=False,
        weight_filler=MSRA,
        param=[rate],
        **({"int8": True} if rounds else {}),
    )
    x = net.add(norm, L.BatchNorm(net.add(conv, x), use_global_stats=True, in_place=True))
    return net.add(
        f"{norm}.scale",
        L.Scale(x, bias_term=True, in_place=True, param=[rate | {"decay_mult": 0}] * 2),
    )


def bottleneck(net: Builder, name: str, bottom: Top, width: int, stride: int, first: bool) -> Top:
    shortcut = x = bottom
    if first:
        shortcut = unit(
            net, (f"{name}.downsample.0", f"{name}.downsample.1"), bottom, 4 * width, 1, stride
        )
    for number, shape in enumerate([(width, 1), (width, 3, stride), (4 * width, 1)], start=1):
        x = unit(net, (f"{name}.conv{number}", f"{name}.bn{number}"), x, *shape)
        if number == 3:
            x = net.add(name, L.Eltwise(x, shortcut))
        x = net.relu(f"{name}.relu{number}", x)
    return x


def resnet50(net: Builder, images: Top, shape: Shape) -> Top:
    x = net.relu("relu", unit(net, ("conv1", "bn1"), images, 64, 7, 2))
    # PyTorch's padded 3 x 3 pool gives 56 rows, and Caffe's, rounding up, 57. Caffe 1.0 has no
    # round_mode, but these two pools take the same maxima.
    x = net.add("pairs", L.Pooling(x, pool=P.Pooling.MAX, kernel_size=2, stride=1))
    x = net.add("maxpool", L.Pooling(x, pool=P.Pooling.MAX, kernel_size=2, stride=2, pad=1))
    for index, (stage, blocks) in enumerate(BLOCKS.items()):
        for block in range(blocks):
            stride = 2 if index > 0 and block == 0 else 1
            x = bottleneck(net, f"{stage}.{block}", x, 64 << index, stride, first=block == 0)
    return net.add("avgpool", L.Pooling(x, pool=P.Pooling.AVE, global_pooling=True))
