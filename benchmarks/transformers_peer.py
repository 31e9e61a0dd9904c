"""A backbone in other runtimes, for benchmarks/features.py. Run it with a Python that has PyTorch.

transformers_peer.py  reference MODEL OUT.npz IMAGE...  |  export MODEL OUT.onnx  |  RUNTIME MODEL_OR_ONNX BATCH
"""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from timing import median_seconds

THREADS = len(os.sched_getaffinity(0))
Work = Callable[[Any], object]


def untrained(name: str) -> Any:
    """The same layers as the backbone's. Weights do not bear on time."""
    transformers = import_module("transformers")
    if "resnet" in name:
        return transformers.ResNetModel(transformers.ResNetConfig())
    if "siglip" in name:
        return transformers.SiglipVisionModel(transformers.SiglipVisionConfig())
    sizes = {"hidden_size": 384, "num_attention_heads": 6} if "small" in name else {}
    return transformers.Dinov2Model(transformers.Dinov2Config(patch_size=14, **sizes))


def load(name: str) -> Any:
    """A module from pixels to pooled features."""
    torch, transformers = import_module("torch"), import_module("transformers")
    if "resnet" in name:
        model = untrained(name)
    else:
        kind = transformers.SiglipVisionModel if "siglip" in name else transformers.Dinov2Model
        model = kind.from_pretrained(name)
    model.register_forward_hook(lambda _, __, outputs: outputs.pooler_output)
    torch.set_grad_enabled(False)
    return model.eval()


def reference(name: str, out: str, *files: str) -> None:
    """Pixels by the model's own processor, and their features."""
    kind = "SiglipImageProcessorPil" if "siglip" in name else "BitImageProcessorPil"
    processor = getattr(import_module("transformers"), kind).from_pretrained(name)
    images = [import_module("PIL.Image").open(file).convert("RGB") for file in files]
    pixels = processor(images, return_tensors="pt").pixel_values
    np.savez(out, pixels=pixels.numpy(), features=load(name)(pixels).numpy())


def export(name: str, out: str) -> None:
    torch = import_module("torch")
    example, batch = (torch.zeros(2, 3, 224, 224),), ({0: torch.export.Dim.DYNAMIC},)
    torch.onnx.export(
        load(name), example, out, input_names=["x"], dynamic_shapes=batch, verbose=False
    )


def onnxruntime(file: str, _: int) -> Work:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = runtime.InferenceSession(file, options)
    return lambda x: session.run(None, {"x": x})


def openvino(file: str, batch: int, precision: str = "f32") -> Work:
    core = import_module("openvino").Core()
    model = core.read_model(file)
    model.reshape([batch, 3, 224, 224])
    options = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": THREADS}
    return core.compile_model(model, "CPU", options).create_infer_request().infer  # type: ignore[no-any-return]


def openvino_bfloat16(file: str, batch: int) -> Work:
    return openvino(file, batch, "bf16")


def compiled(name: str, _: int) -> Work:
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    torch = import_module("torch")
    model = torch.compile(load(name))
    return lambda x: model(torch.from_numpy(x))


if __name__ == "__main__":
    task, *arguments = sys.argv[1:]
    if task in ("reference", "export"):
        globals()[task](*arguments)
    else:
        batch = int(arguments[1])
        work = globals()[task](arguments[0], batch)
        images = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
        print(median_seconds(lambda: work(images), budget=3) / batch)
