"""Tiny SigLIP and DINOv2 models, in Hugging Face's files, from `c2dan weights` to `export`."""

import json
import shutil

import cv2
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from helpers import assert_close, c2dan, refusal, weights_in, write_classes
from PIL import Image
from scipy import special

import c2dan as api
import caffe
from c2dan.data_prep.images import planes
from c2dan.prototxt.backbones import BACKBONES
from c2dan.tools.models.pretrained import backbone_net

WIDTH, HEADS, PATCH, DEPTH = 16, 2, 56, 2
NAMES = {
    "siglip": (
        "encoder.layers",
        "layer_norm",
        "self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.out_proj",
    ),
    "dinov2": (
        "encoder.layer",
        "norm",
        "attention.attention.query attention.attention.key attention.attention.value attention.output.dense",
    ),
}
NORMALISATION = {"siglip": (0.5, 0.5), "dinov2": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])}


class Reference:
    """The published equations. Each weight is drawn when it is first used, under its own name."""

    def __init__(self, family):
        self.family, self.weights, self.random = family, {}, np.random.default_rng(0)

    def weight(self, name, *shape):
        drawn = self.random.normal(size=shape) / np.prod(shape[1:]) ** 0.5
        return self.weights.setdefault(name, drawn.astype("f4"))

    def linear(self, name, x, outputs=WIDTH):
        return x @ self.weight(f"{name}.weight", outputs, x.shape[-1]).T + self.weight(
            f"{name}.bias", outputs
        )

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.weight(f"{name}.weight", WIDTH) + self.weight(f"{name}.bias", WIDTH)

    def mlp(self, name, x):
        x = self.linear(f"{name}.fc1", x, 4 * WIDTH)
        smooth = (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
        return self.linear(
            f"{name}.fc2", x * (smooth if self.family == "siglip" else special.ndtr(x))
        )

    def attend(self, *qkv):
        q, k, v = (x.reshape(len(x), HEADS, -1).swapaxes(0, 1) for x in qkv)
        shares = special.softmax(q @ k.swapaxes(1, 2) / (WIDTH / HEADS) ** 0.5, axis=2)
        return (shares @ v).swapaxes(0, 1).reshape(-1, WIDTH)

    def __call__(self, rgb):
        siglip, (blocks, norm, attention) = self.family == "siglip", NAMES[self.family]
        x = (rgb / 255 - NORMALISATION[self.family][0]) / NORMALISATION[self.family][1]
        name = "embeddings.patch_embedding" + ("" if siglip else "s.projection")
        filters = self.weight(f"{name}.weight", WIDTH, 3, PATCH, PATCH)
        x = np.einsum("aibjc,wcij->abw", x.reshape(4, PATCH, 4, PATCH, 3), filters).reshape(16, -1)
        x = x + self.weight(f"{name}.bias", WIDTH)
        if siglip:
            x = x + self.weight("embeddings.position_embedding.weight", 16, WIDTH)
        else:
            x = np.concatenate([self.weight("embeddings.cls_token", 1, 1, WIDTH)[0], x])
            x = x + self.weight("embeddings.position_embeddings", 1, 17, WIDTH)[0]
        for block in (f"{blocks}.{n}" for n in range(DEPTH)):
            gains = [
                1 if siglip else self.weight(f"{block}.layer_scale{n}.lambda1", WIDTH) for n in "12"
            ]
            *qkv, out = (f"{block}.{name}" for name in attention.split())
            y = self.norm(f"{block}.{norm}1", x)
            x = x + gains[0] * self.linear(
                out, self.attend(*(self.linear(each, y) for each in qkv))
            )
            x = x + gains[1] * self.mlp(f"{block}.mlp", self.norm(f"{block}.{norm}2", x))
        if not siglip:
            return self.norm("layernorm", x)[0]
        x = self.norm("post_layernorm", x)
        weights = np.split(self.weight("head.attention.in_proj_weight", 3 * WIDTH, WIDTH), 3)
        biases = np.split(self.weight("head.attention.in_proj_bias", 3 * WIDTH), 3)
        inputs = self.weight("head.probe", 1, 1, WIDTH)[0], x, x
        x = self.attend(*(y @ w.T + b for y, w, b in zip(inputs, weights, biases, strict=True)))
        x = self.linear("head.attention.out_proj", x)
        return (x + self.mlp("head.mlp", self.norm("head.layernorm", x)))[0]

    def save(self, folder):
        self(np.zeros((224, 224, 3)))
        config = {"hidden_size": WIDTH, "num_hidden_layers": DEPTH, "num_attention_heads": HEADS}
        config |= {"patch_size": PATCH, "intermediate_size": 4 * WIDTH}
        prefix = "vision_model." * (self.family == "siglip")
        config = {"model_type": self.family} | ({"vision_config": config} if prefix else config)
        (folder / "config.json").write_text(json.dumps(config))
        safetensors.numpy.save_file(
            {prefix + k: v for k, v in self.weights.items()}, folder / "model.safetensors"
        )


@pytest.fixture(scope="module", params=NAMES)
def model(request, tmp_path_factory):
    folder, reference = tmp_path_factory.mktemp(request.param), Reference(request.param)
    reference.save(folder)
    c2dan("weights", f"{request.param}-base", "--from", folder, "--out", folder / "w.caffemodel")
    reference.options = {
        "backbone": f"{request.param}-w16-d2-h2-m64-p56-s224",
        "weights": folder / "w.caffemodel",
    }
    reference.images = write_classes(folder / "images", ["a", "b", "c"], 3, side=30)
    return reference


@pytest.fixture(scope="module")
def run(model):
    out = model.images.with_name("run")
    return api.adapt(
        model.images,
        model.images,
        out,
        method="c2dan",
        iterations=40,
        float32=True,
        **model.options,
    )


def test_features_follow_the_published_equations(model):
    rgb = np.random.default_rng(1).integers(0, 256, (224, 224, 3))
    net, transform = (
        backbone_net(model.options["backbone"], "pooling"),
        BACKBONES[model.options["backbone"]].transform,
    )
    net.copy_from(model.options["weights"])
    bgr = (rgb[..., ::-1] - np.array(transform["mean_value"])) * transform["scale"]
    assert_close(
        net.forward(data=bgr.transpose(2, 0, 1)[None])["pooling"].ravel(), model(rgb), 1e-4
    )


@pytest.mark.parametrize("shape", [(700, 1500), (333, 257), (100, 100)])
def test_files_are_resized_as_each_models_processor_does(shape):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    content, picture = cv2.imencode(".png", rgb[..., ::-1])[1].tobytes(), Image.fromarray(rgb)
    size = [int(256 * side / min(shape)) for side in shape[::-1]]
    left, top = ((side - 224) // 2 for side in size)
    cropped = picture.resize(size, Image.BICUBIC).crop((left, top, left + 224, top + 224))
    for ours, theirs in (
        (planes(content, (224, 224), resize="bicubic"), picture.resize((224, 224), Image.BICUBIC)),
        (planes(content, (256, 256), resize="bicubic-crop")[:, 16:-16, 16:-16], cropped),
    ):
        assert np.abs(ours[::-1].transpose(1, 2, 0) - np.array(theirs, int)).mean() < 0.5


def test_stored_features_serve_predictions_unless_the_model_has_changed(
    run, model, tmp_path, monkeypatch
):
    stored = api.Run(run.folder)
    expected = stored.predict(model.images)
    assert "model" not in vars(stored) and stored.evaluate(model.images) == run.evaluation
    more = write_classes(shutil.copytree(model.images, tmp_path / "more"), ["aa"], 2, seed=9)
    mixed = stored.predict(more)

    changed = api.Run(shutil.copytree(run.folder, tmp_path / "changed"))
    changed.model.net.params["embeddings.patches"][0].data[...] *= -1
    changed.model.net.save(changed.weights)
    assert api.Run(changed.folder).predict(model.images) != expected

    monkeypatch.setenv("C2DAN_CACHE", str(tmp_path / "empty"))
    computed = api.Run(run.folder).predict(more)
    assert computed == [(path, label, pytest.approx(p, abs=1e-5)) for path, label, p in mixed]


def test_onnx_and_opencv_predict_the_same(run, tmp_path):
    rgb = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8), (500, 301))
    side, content = run.backbone.side, cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()
    bgr = planes(content, (side, side), resize=run.backbone.resize)
    (expected,) = run.model.run([bgr])
    api.export(run, tmp_path / "x.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "x.onnx").run(None, {"images": rgb[None]})[0]
    assert found[0] == pytest.approx(expected, abs=2e-3)
    c2dan("export", run.folder, "--portable", "--out", tmp_path / "portable.onnx")
    net = cv2.dnn.readNetFromONNX(str(tmp_path / "portable.onnx"))
    net.setInput(np.float32([bgr[::-1]] * 2))
    assert net.forward()[1] == pytest.approx(expected, abs=1e-4)


def test_the_last_blocks_can_be_fine_tuned(model, tmp_path):
    options = {"method": "c2dan", "iterations": 2, "batch": (3, 3), "freeze": "block1"}
    api.adapt(model.images, model.images, tmp_path, **model.options, **options)
    before, after = weights_in(model.options["weights"]), weights_in(tmp_path / "model.caffemodel")
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {name for name in before if name.startswith(("block2", "pooling"))}


@pytest.mark.skipif(caffe.gpu_count() > 0, reason="a GPU computes in float32")
def test_features_are_in_8_bits_by_default_and_kept_apart(run, model, tmp_path):
    rounded = api.adapt(
        model.images,
        model.images,
        tmp_path,
        method="c2dan",
        iterations=40,
        **model.options,
    )
    confidences = [np.array([p for *_, p in each.predict(model.images)]) for each in (run, rounded)]
    assert 0 < np.abs(confidences[0] - confidences[1]).max() < 0.1
    assert rounded.result["stored_features"]["key"] != run.result["stored_features"]["key"]
    assert "int8" not in (tmp_path / "deploy.prototxt").read_text()
    images = rounded.open(model.images, False, False)
    computed = [p.max() for p in rounded.model.run(images.load(range(len(images.paths))))]
    assert computed == pytest.approx(confidences[1], abs=1e-5)


def test_what_is_not_built_is_refused(model, tmp_path, capsys):
    folder, out = model.images.parent, ["--out", tmp_path / "w"]
    assert "resnet50 is none" in refusal(capsys, "weights", "resnet50", "--from", folder, *out)
    (tmp_path / "config.json").write_text('{"model_type": "dinov2", "use_swiglu_ffn": true}')
    assert "use_swiglu_ffn" in refusal(capsys, "weights", "dinov2-base", "--from", tmp_path, *out)
    with pytest.raises(api.InputError, match="no weights for"):
        api.adapt(
            model.images,
            model.images,
            tmp_path / "run",
            **model.options | {"backbone": "dinov2-small"},
        )
