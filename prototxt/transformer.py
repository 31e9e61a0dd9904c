"""Vision transformers: SigLIP's (Zhai et al., ICCV 2023) and DINOv2 (Oquab et al., TMLR 2024)."""

import re
from dataclasses import dataclass

from caffe import layers as L
from caffe import params as P

from .blocks import Builder, Shape, Top, gaussian

SPELLED = re.compile(r"(siglip|dinov2)" + "".join(rf"-{c}([1-9]\d{{0,4}})" for c in "wdhmps"))


@dataclass(frozen=True)
class Transformer:
    """SigLIP pools its tokens by attention, and DINOv2 reads a class token."""

    family: str
    width: int
    depth: int
    heads: int
    mlp: int
    patch: int
    side: int = 224

    def __str__(self) -> str:
        """A name for --backbone, which holds the whole configuration."""
        sizes = self.width, self.depth, self.heads, self.mlp, self.patch, self.side
        return self.family + "".join(f"-{c}{n}" for c, n in zip("wdhmps", sizes, strict=True))

    @classmethod
    def parse(cls, name: str) -> "Transformer | None":
        match = SPELLED.fullmatch(name)
        return cls(match[1], *map(int, match.groups()[1:])) if match else None

    @property
    def stages(self) -> tuple[str, ...]:
        return ("embeddings", *(f"block{n + 1}" for n in range(self.depth)), "pooling")

    def __call__(self, net: Builder, images: Top, _: Shape) -> Top:
        siglip, width = self.family == "siglip", self.width

        def linear(name: str, x: Top, outputs: int) -> Top:
            fields = {"param": net.rates(name), "weight_filler": gaussian(0.02)}
            rounded = {"int8": True} if net.int8 and name.startswith("block") else {}
            return net.add(name, L.InnerProduct(x, num_output=outputs, axis=2, **fields, **rounded))

        def norm(name: str, x: Top) -> Top:
            return net.add(name, L.LayerNorm(x, param=undecayed(name) * 2))

        def undecayed(name: str) -> list[dict[str, float]]:
            return [net.rates(name)[0] | {"decay_mult": 0}]

        def attend(stage: str, x: Top, queries: str) -> Top:
            learned = {"param": undecayed(stage)} if queries == "LEARNED" else {}
            x = linear(f"{stage}.qkv", norm(f"{stage}.norm1", x), (2 if learned else 3) * width)
            fields = {"heads": self.heads, "queries": getattr(P.Attention, queries)}
            x = net.add(f"{stage}.attention", L.Attention(x, **fields, **learned))
            return linear(f"{stage}.out", x, width)

        def with_mlp(stage: str, x: Top) -> Top:
            hidden = linear(f"{stage}.fc1", norm(f"{stage}.norm2", x), self.mlp)
            hidden = net.add(f"{stage}.gelu", L.GELU(hidden, gelu_param={"tanh": siglip}))
            return net.add(stage, L.Eltwise(x, linear(f"{stage}.fc2", hidden, width)))

        shape = {"num_output": width, "kernel_size": self.patch, "stride": self.patch}
        x = L.Convolution(
            images, param=net.rates("embeddings"), weight_filler=gaussian(0.02), **shape
        )
        x = net.add("embeddings.patches", x)
        x = net.add(
            "embeddings", L.Tokens(x, class_token=not siglip, param=undecayed("embeddings"))
        )
        for stage in self.stages[1:-1]:
            only_class = not siglip and stage == self.stages[-2]  # No other token is read again.
            attended = attend(stage, x, "FIRST" if only_class else "ALL")
            if only_class:
                x, rest = L.Slice(x, name=f"{stage}.slice", ntop=2, axis=1, slice_point=1)
                net.add(f"{stage}.class", x)
                net.add(f"{stage}.silence", L.Silence(net.add(f"{stage}.rest", rest), ntop=0))
            x = with_mlp(stage, net.add(f"{stage}.sum", L.Eltwise(x, attended)))
        return (
            with_mlp("pooling", attend("pooling", x, "LEARNED")) if siglip else norm("pooling", x)
        )


TRANSFORMERS = {
    "siglip-base": Transformer("siglip", 768, 12, 12, 3072, 16),
    "dinov2-small": Transformer("dinov2", 384, 12, 6, 1536, 14),
    "dinov2-base": Transformer("dinov2", 768, 12, 12, 3072, 14),
}
