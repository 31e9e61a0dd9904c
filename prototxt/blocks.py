"""The layers that nets are put together from, with the original DAN code's learning rates."""

from collections.abc import Collection
from typing import Any

from caffe import NetSpec
from caffe import layers as L
from caffe import params as P

type Top = Any  # a NetSpec blob
type Shape = tuple[int, ...]  # channels, height, width
type Fields = dict[str, Any]

NEW_LAYER_RATE = 10
MSRA = {"type": "msra"}


def rates(multiple: float) -> list[Fields]:
    """Biases learn twice as fast as weights, and do not decay."""
    return [
        {"lr_mult": multiple, "decay_mult": int(multiple > 0)},
        {"lr_mult": 2 * multiple, "decay_mult": 0},
    ]


def stage_of(layer: str) -> str:
    """`layer4.2.conv1` is frozen or pretrained with the rest of `layer4`."""
    return layer.split(".")[0]


def gaussian(deviation: float) -> Fields:
    return {"type": "gaussian", "std": deviation}


class Builder:
    """A NetSpec that knows which stages are frozen, and which are pretrained."""

    def __init__(
        self,
        frozen: Collection[str] = (),
        pretrained: Collection[str] = (),
        new_rate: float = NEW_LAYER_RATE,
        int8: bool = False,
    ) -> None:
        self.spec, self.int8 = NetSpec(), int8
        self.frozen, self.pretrained, self.new_rate = frozen, pretrained, new_rate

    def add(self, name: str, top: Top) -> Top:
        self.spec[name] = top
        return top

    def rates(self, name: str) -> list[Fields]:
        stage = stage_of(name)
        return rates(
            0 if stage in self.frozen else 1 if stage in self.pretrained else self.new_rate
        )

    def relu(self, name: str, bottom: Top) -> Top:
        return self.add(name, L.ReLU(bottom, in_place=True))

    def convolution(
        self, number: int, bottom: Top, outputs: int, kernel: int, filler: Fields, **shape: int
    ) -> Top:
        """conv<number> and its ReLU."""
        name = f"conv{number}"
        layer = L.Convolution(
            bottom,
            num_output=outputs,
            kernel_size=kernel,
            weight_filler=filler,
            param=self.rates(name),
            **shape,
        )
        return self.relu(f"relu{number}", self.add(name, layer))

    def max_pool(self, name: str, bottom: Top, kernel: int = 3) -> Top:
        return self.add(name, L.Pooling(bottom, pool=P.Pooling.MAX, kernel_size=kernel, stride=2))

    def linear(
        self, name: str, bottom: Top, outputs: int, filler: Fields | None = None, bias: float = 0
    ) -> Top:
        layer = L.InnerProduct(
            bottom,
            num_output=outputs,
            param=self.rates(name),
            weight_filler=filler or gaussian(0.01),
            bias_filler={"type": "constant", "value": bias},
        )
        return self.add(name, layer)

    def hidden(
        self, number: int, bottom: Top, outputs: int, filler: Fields, bias: float = 0
    ) -> Top:
        """fc<number>, its ReLU and its dropout."""
        active = self.relu(
            f"relu{number}", self.linear(f"fc{number}", bottom, outputs, filler, bias)
        )
        return self.add(f"drop{number}", L.Dropout(active, dropout_ratio=0.5, in_place=True))
