"""The feature extractors: how each takes its images, and its layers up to fc7."""

from collections.abc import Callable
from dataclasses import dataclass, field

from caffe import layers as L
from caffe import params as P

from .blocks import MSRA, NEW_LAYER_RATE, Builder, Fields, Shape, Top, gaussian, rates
from .resnet import BLOCKS, resnet50
from .transformer import TRANSFORMERS, Transformer

HeadBlobs = dict[str, Top]  # fc6 and fc7, after ReLU and dropout

# torchvision's inputs are (RGB / 255 - mean) / deviation. Caffe's data layer subtracts the mean and
# applies one scale; `c2dan weights` folds the channel order and the rest of the deviation into conv1.
TORCH_MEAN = (0.485, 0.456, 0.406)
TORCH_DEVIATION = (0.229, 0.224, 0.225)
TORCH_SCALE = 0.017
TORCH_INPUT = {"mean_value": [255 * mean for mean in reversed(TORCH_MEAN)], "scale": TORCH_SCALE}
CLASSIC_WIDTH = 4096
CLIPPED_DEVIATIONS = 8  # So that one wild value harms no other row.


@dataclass(frozen=True)
class Backbone:
    trunk: Callable[[Builder, Top, Shape], Top]  # (net, images, their shape)
    head: Callable[[Builder, Top], HeadBlobs]
    crop: int | None  # None takes whole images, without mirroring
    transform: Fields = field(default_factory=dict)
    side: int = 256  # that images are resized to
    resize: str = "bilinear"  # as data_prep.images.planes takes it
    deviation: tuple[float, ...] = TORCH_DEVIATION  # of its published input, in RGB order
    views: int = 2  # of an image, when features are stored: the centre crop, and its mirror image
    has_int8: bool = False
    mean_image: bool = False
    stages: tuple[str, ...] = ()  # of the trunk
    freeze: str = "none"  # the last frozen stage
    pretrained_head: tuple[str, ...] = ()
    conventions: str = "code"
    iterations: int = 20_000
    base_lr: float = 0.001
    new_rate: float = NEW_LAYER_RATE
    weight_decay: float = 0

    @property
    def pretrained(self) -> tuple[str, ...]:
        return self.stages + self.pretrained_head


def classic_head(net: Builder, pooled: Top) -> HeadBlobs:
    fc6 = net.hidden(6, pooled, CLASSIC_WIDTH, gaussian(0.005), bias=0.1)
    return {"fc6": fc6, "fc7": net.hidden(7, fc6, CLASSIC_WIDTH, gaussian(0.005), bias=0.1)}


def caffenet(net: Builder, images: Top, shape: Shape) -> Top:
    """BVLC's reference CaffeNet: AlexNet with pooling before normalisation."""
    filler = gaussian(0.01)

    def normalise(name: str, bottom: Top) -> Top:
        return net.add(name, L.LRN(bottom, local_size=5, alpha=0.0001, beta=0.75))

    x = net.convolution(1, images, 96, 11, filler, stride=4)
    x = normalise("norm1", net.max_pool("pool1", x))
    x = net.convolution(2, x, 256, 5, filler, pad=2, group=2)
    x = normalise("norm2", net.max_pool("pool2", x))
    x = net.convolution(3, x, 384, 3, filler, pad=1)
    x = net.convolution(4, x, 384, 3, filler, pad=1, group=2)
    x = net.convolution(5, x, 256, 3, filler, pad=1, group=2)
    return net.max_pool("pool5", x)


def alexnet(net: Builder, images: Top, shape: Shape) -> Top:
    """torchvision's AlexNet."""
    x = net.max_pool("pool1", net.convolution(1, images, 64, 11, MSRA, stride=4, pad=2))
    x = net.max_pool("pool2", net.convolution(2, x, 192, 5, MSRA, pad=2))
    for number, outputs in ((3, 384), (4, 256), (5, 256)):
        x = net.convolution(number, x, outputs, 3, MSRA, pad=1)
    return net.max_pool("pool5", x)


def small(net: Builder, images: Top, shape: Shape) -> Top:
    """The demo's net, trained from scratch. It shrinks large images to about 32 x 32."""
    x = images
    if (shrink := min(shape[1:]) // 32) > 1:
        x = net.add("shrink", L.Pooling(x, pool=P.Pooling.AVE, kernel_size=shrink, stride=shrink))
    for number, outputs in ((1, 16), (2, 32)):
        x = net.max_pool(f"pool{number}", net.convolution(number, x, outputs, 3, MSRA, pad=1), 2)
    return x


def small_head(net: Builder, pooled: Top) -> HeadBlobs:
    fc6 = net.hidden(6, pooled, 128, MSRA)
    return {"fc6": fc6, "fc7": net.hidden(7, fc6, 128, MSRA)}


def scaled_deviation(width: int) -> float:
    """A vector then has the length 20, about that of ResNet-50's less their mean."""
    return float(20 / width**0.5)


def standardise(net: Builder, features: Top, shape: Shape) -> Top:
    """For features from any model. The fixed weights come from the source: see Recipe.scaling."""
    scaled = net.add("standardise", L.Scale(features, bias_term=True, param=rates(0)))
    limit = CLIPPED_DEVIATIONS * scaled_deviation(shape[0])
    return net.add("clip", L.Clip(scaled, min=-limit, max=limit))


def bottleneck_head(net: Builder, pooled: Top) -> HeadBlobs:
    """One new layer, which is fc7 and also RTN's bottleneck."""
    fc7 = net.hidden(7, pooled, 256, gaussian(0.005), bias=0.1)
    return {"fc7": fc7, "bottleneck": fc7}


def transformer(model: Transformer) -> Backbone:
    """With the preprocessing that it was published with."""
    own: Fields = {"transform": TORCH_INPUT, "side": model.side * 8 // 7, "resize": "bicubic-crop"}
    if model.family == "siglip":
        own = {"transform": {"mean_value": 127.5, "scale": 1 / 127.5}, "deviation": (0.5,) * 3}
        own |= {"side": model.side, "resize": "bicubic"}
    schedule: Fields = {"freeze": "pooling", "iterations": 2000, "weight_decay": 0.0005}
    return Backbone(
        model,
        bottleneck_head,
        model.side,
        stages=model.stages,
        views=1,
        has_int8=True,
        **own,
        **schedule,
    )


class Backbones(dict[str, Backbone]):
    """Also finds any transformer by the name that spells out its configuration."""

    def __missing__(self, name: str) -> Backbone:
        if not (model := Transformer.parse(name)):
            raise KeyError(name)
        return transformer(model)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or bool(Transformer.parse(str(name)))


CONVOLUTIONS = ("conv1", "conv2", "conv3", "conv4", "conv5")
CLASSIC: Fields = {
    "stages": CONVOLUTIONS,
    "freeze": "conv3",
    "pretrained_head": ("fc6", "fc7"),
}
RESNET = ("conv1", *BLOCKS)
FEATURES, DEFAULT_BACKBONE = "features", "siglip-base"
BACKBONES = Backbones(
    {
        "caffenet": Backbone(
            caffenet, classic_head, 227, mean_image=True, conventions="paper", **CLASSIC
        ),
        "alexnet": Backbone(alexnet, classic_head, 224, TORCH_INPUT, **CLASSIC),
        "resnet50": Backbone(
            resnet50,
            bottleneck_head,
            224,
            TORCH_INPUT,
            stages=RESNET,
            freeze="layer4",
            has_int8=True,
            iterations=2000,
            weight_decay=0.0005,
        ),
        "small": Backbone(
            small,
            small_head,
            None,
            {"mean_value": 80, "scale": 1 / 128},
            side=32,
            iterations=3000,
            base_lr=0.02,
            new_rate=1,
            weight_decay=0.005,
        ),
        FEATURES: Backbone(
            standardise, bottleneck_head, None, iterations=2000, weight_decay=0.0005
        ),
        **{name: transformer(model) for name, model in TRANSFORMERS.items()},
    }
)
