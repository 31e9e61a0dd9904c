"""SigLIP's and DINOv2's files, as Hugging Face's `transformers` saves them, for our layers."""

from collections import ChainMap
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...data_prep.support.errors import InputError
from ...data_prep.support.json_files import damaged, read_json
from ...prototxt.transformer import Transformer
from .checkpoints import Arrays, read_arrays

# What a configuration leaves out has these values.
USUAL = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "mlp_ratio": 4}
SIGLIP = USUAL | {"intermediate_size": 3072, "patch_size": 16, "image_size": 224}
BUILT = {"layer_norm_eps": 1e-6, "use_swiglu_ffn": False, "qkv_bias": True, "num_channels": 3}
ACTIVATIONS = {"siglip": "gelu_pytorch_tanh", "dinov2": "gelu"}


def read_config(folder: Path) -> Transformer:
    whole = read_json(path := folder / "config.json", dict[str, Any])
    family = str(whole.get("model_type")).removesuffix("_vision_model")
    if family not in ACTIVATIONS:
        raise InputError(f"{path} is of a {family} model. SigLIP and DINOv2 are supported.")
    try:
        config = (SIGLIP if family == "siglip" else USUAL | {"patch_size": 14}) | whole.get(
            "vision_config", whole
        )
        sizes = [
            config[name] for name in ("hidden_size", "num_hidden_layers", "num_attention_heads")
        ]
        mlp = (
            config["intermediate_size"]
            if family == "siglip"
            else int(sizes[0] * config["mlp_ratio"])
        )
        side = config["image_size"] if family == "siglip" else 224  # as its processor crops
    except TypeError as error:
        raise damaged(path, error) from None
    for name, built in (BUILT | {"hidden_act": ACTIVATIONS[family]}).items():
        if config.get(name, built) != built:
            raise InputError(f"{path} has {name}: {config[name]}. Only {built} is supported.")
    width, depth, heads = sizes
    found = Transformer(family, width, depth, heads, mlp, config["patch_size"], side)
    if Transformer.parse(str(found)) != found:
        raise damaged(path, "a size is not a whole number")
    return found


def read_folder(folder: Path) -> Arrays:
    files = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
    if not files:
        raise InputError(f"{folder} has no model.safetensors or pytorch_model.bin.")
    return dict(ChainMap(*map(read_arrays, files)))


def dinov2_positions(arrays: Arrays, model: Transformer) -> Any:
    """Resampled to the crop's patches. The class token and its position are only ever added."""
    stored = arrays["embeddings.position_embeddings"][0].astype(np.float32)
    side, wanted = round((len(stored) - 1) ** 0.5), (model.side // model.patch,) * 2
    planes = [
        cv2.resize(p.reshape(side, side), wanted, interpolation=cv2.INTER_CUBIC)
        for p in stored[1:].T
    ]
    first = stored[:1] + arrays["embeddings.cls_token"][0]
    return np.concatenate([first, np.reshape(planes, (len(planes), -1)).T])


def transformer_layers(model: Transformer, stored: Arrays) -> dict[str, list[Any]]:
    """Raises KeyError for what the file lacks."""
    arrays = {
        name.removeprefix("vision_model.").removeprefix("dinov2."): x for name, x in stored.items()
    }

    def pair(name: str, gain: Any = 1.0) -> list[Any]:
        """Weight and bias. DINOv2's LayerScale, which follows, is folded in."""
        weight, bias = (arrays[f"{name}.{part}"].astype(np.float32) for part in ("weight", "bias"))
        return [(weight.T * gain).T, bias * gain]

    def joined(*names: str) -> list[Any]:
        return [np.concatenate(parts) for parts in zip(*map(pair, names), strict=True)]

    layers: dict[str, list[Any]] = {}
    for number, stage in enumerate(model.stages[1:-1]):
        if model.family == "siglip":
            block = f"encoder.layers.{number}"
            norms, qkv = (
                [f"{block}.layer_norm{n}" for n in "12"],
                (f"{block}.self_attn.{x}_proj" for x in "qkv"),
            )
            out, fc2 = pair(f"{block}.self_attn.out_proj"), pair(f"{block}.mlp.fc2")
        else:
            block = f"encoder.layer.{number}"
            norms = [f"{block}.norm{n}" for n in "12"]
            qkv = (f"{block}.attention.attention.{x}" for x in ("query", "key", "value"))
            out = pair(f"{block}.attention.output.dense", arrays[f"{block}.layer_scale1.lambda1"])
            fc2 = pair(f"{block}.mlp.fc2", arrays[f"{block}.layer_scale2.lambda1"])
        parts = {"norm1": pair(norms[0]), "qkv": joined(*qkv), "out": out, "norm2": pair(norms[1])}
        parts |= {"fc1": pair(f"{block}.mlp.fc1"), "fc2": fc2}
        layers |= {f"{stage}.{name}": blobs for name, blobs in parts.items()}
    if model.family == "dinov2":
        return layers | {
            "embeddings.patches": pair("embeddings.patch_embeddings.projection"),
            "embeddings": [dinov2_positions(arrays, model)],
            "pooling": pair("layernorm"),
        }
    weight, bias = (
        arrays[f"head.attention.in_proj_{part}"].astype(np.float32) for part in ("weight", "bias")
    )
    width = weight.shape[1]
    return layers | {
        "embeddings.patches": pair("embeddings.patch_embedding"),
        "embeddings": [arrays["embeddings.position_embedding.weight"]],
        "pooling.norm1": pair("post_layernorm"),
        "pooling.qkv": [weight[width:], bias[width:]],
        "pooling.attention": [weight[:width] @ arrays["head.probe"].ravel() + bias[:width]],
        "pooling.out": pair("head.attention.out_proj"),
        "pooling.norm2": pair("head.layernorm"),
        "pooling.fc1": pair("head.mlp.fc1"),
        "pooling.fc2": pair("head.mlp.fc2"),
    }
