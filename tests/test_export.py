"""ONNX models, run by onnxruntime."""

import json
import shutil

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import c2dan, clusters, refusal, write_classes, write_features

import c2dan as api
from c2dan.data_prep.database import Domain
from c2dan.data_prep.images import planes
from c2dan.prototxt.files import readable
from c2dan.prototxt.nets import deploy_net, transform
from c2dan.prototxt.settings import Settings
from c2dan.tools.models.forward import open_net
from c2dan.tools.models.pretrained import mean_file
from c2dan.tools.runs.recipes import recipe_for

CLASSES = ["=1+1", "a b", "猫"]


def session_of(run, out):
    c2dan("export", run.folder, "--out", out)
    return onnxruntime.InferenceSession(out)


@pytest.fixture(scope="module")
def on_features(tmp_path_factory):
    file = write_features(
        tmp_path_factory.mktemp("export") / "x.npz", *clusters([9] * 3, 1, shift=30)
    )
    return api.adapt(file, file, file.with_name("run"), method="source-only", iterations=40)


def random_run(like, folder, backbone, method, shape):
    """A run folder whose weights are random, with activations of moderate size throughout."""
    domain = Domain(folder, 1, shape, tuple(CLASSES))
    recipe = recipe_for(domain, domain, folder, Settings(method, backbone, weights="none"))
    folder.mkdir()
    if recipe.mean_file:
        recipe.mean_file.write_bytes(mean_file())
    net, random = open_net(deploy_net(recipe)), np.random.default_rng(0)
    for name, blobs in net.params.items():
        for index, blob in enumerate(blobs):
            values = random.random(blob.data.shape, np.float32)
            kind = net.layer_dict[name].type
            if (kind, index) in (("BatchNorm", 1), ("BatchNorm", 2), ("Scale", 0)):
                blob.data[...] = 0.5 + values / 2
            elif values.ndim == 1:
                blob.data[...] = (values - 0.5) / 50
            else:
                blob.data[...] = (values - 0.5) * np.sqrt(12 * len(values) / values.size)
    net.save(folder / "model.caffemodel")
    (folder / "deploy.prototxt").write_text(readable(deploy_net(recipe)))
    settings = like.description["settings"] | {"backbone": backbone, "freeze": "none"}
    changes = {
        "settings": settings,
        "classes": CLASSES,
        "image_shape": shape,
        "transform": transform(recipe, False),
    }
    (folder / "run.json").write_text(json.dumps(like.description | changes))
    (folder / "result.json").write_text(json.dumps(like.result | {"checksums": {}}))
    return api.Run(folder)


@pytest.mark.parametrize(
    ("backbone", "method", "shape"),
    [
        ("caffenet", "rtn", (3, 256, 256)),
        ("alexnet", "c2dan-plus", (3, 256, 256)),
        ("resnet50", "c2dan", (3, 240, 251)),
        ("small", "c2dan", (1, 101, 110)),
    ],
)
@pytest.mark.usefixtures("small_passes")
def test_every_layer_gives_caffes_result(on_features, tmp_path, backbone, method, shape):
    run = random_run(on_features, tmp_path / "run", backbone, method, shape)
    session = session_of(run, tmp_path / "x.onnx")
    coarse = np.random.default_rng(0).integers(0, 256, (2, 3, 3, 3), np.uint8)
    # Stretched by ONNX, a pixel may differ from OpenCV's by one level.
    for size, tolerance in ((shape[:0:-1], 1e-4), ((300, 170), 1e-2)):
        bgr = np.stack([cv2.resize(image, size) for image in coarse])
        if shape[0] == 1:
            bgr = bgr[..., :1]
        files = [cv2.imencode(".png", image)[1].tobytes() for image in bgr]
        ours = np.stack(list(run.model.run(planes(f, shape[1:], shape[0] == 1) for f in files)))
        probabilities, labels = session.run(None, {"images": bgr[..., ::-1].copy()})
        assert np.abs(np.log(probabilities / ours)).max() < tolerance * max(1, -np.log(ours.min()))
        assert np.abs(np.log(ours[0] / ours[1])).max() > 1e-2
        assert labels.tolist() == [CLASSES[n] for n in ours.argmax(axis=1)]
    api.export(run, tmp_path / "portable.onnx", portable=True)
    net = cv2.dnn.readNetFromONNX(str(tmp_path / "portable.onnx"))
    net.setInput(np.float32([planes(f, shape[1:], shape[0] == 1)[::-1] for f in files]))
    assert np.abs(np.log(net.forward() / ours)).max() < 1e-3 * max(1, -np.log(ours.min()))
    shutil.rmtree(tmp_path)


def test_a_trained_run_predicts_the_same(tmp_path, capsys):
    images = write_classes(tmp_path / "images", CLASSES, 4, side=32)
    run = api.adapt(images, images, tmp_path / "run", backbone="small", iterations=8, batch=(6, 6))
    session, predictions = session_of(run, tmp_path / "x.onnx"), run.predict(images)
    onnx.checker.check_model(tmp_path / "x.onnx", full_check=True)
    rgb = np.stack([cv2.imread(str(images / p.path))[..., ::-1] for p in predictions])
    probabilities, labels = session.run(None, {"images": rgb})
    assert labels.tolist() == [p.label for p in predictions]
    assert probabilities.max(axis=1) == pytest.approx([p.confidence for p in predictions], abs=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == run.classes
    assert "exists already" in refusal(capsys, "export", run.folder, "--out", tmp_path / "x.onnx")


def test_a_run_on_features_takes_them_as_they_came(on_features, tmp_path):
    run, (rows, _) = on_features, clusters([9] * 3, 1, shift=30)
    rows[0, 0] = -9999
    file = write_features(tmp_path / "x.npz", rows)
    probabilities, names = session_of(run, tmp_path / "x.onnx").run(None, {"features": rows})
    _, expected, confidences = zip(*run.predict(file), strict=True)
    assert tuple(names) == expected and len(set(expected)) == 3
    assert probabilities.max(axis=1) == pytest.approx(confidences, abs=1e-4)
