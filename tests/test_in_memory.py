"""Images and features that Python passes without a file, and the further outputs of a run."""

import csv

import numpy as np
import pandas as pd
import pytest
from helpers import c2dan, clusters, weights_in, write_features
from PIL import Image

import c2dan as api


@pytest.fixture(scope="module")
def run(domains, tmp_path_factory):
    sets = domains / "source_images", domains / "target_images"
    options = {"backbone": "small", "method": "source-only", "iterations": 3, "batch": (7, 5)}
    return api.adapt(*sets, tmp_path_factory.mktemp("memory"), **options)


def test_every_form_of_the_same_images_gives_the_same_probabilities(run, domains):
    paths = sorted((domains / "target_images").rglob("*.png"))
    pictures, expected = list(map(Image.open, paths)), run.predict_proba(domains / "target_images")
    pixels, labels = np.stack(pictures), [path.parent.name for path in paths]
    frame = pd.DataFrame({"file": list(map(str, paths)), "label": labels})
    for form in (paths, pictures, pixels, list(pixels), pixels / 255, pixels.astype(int), frame):
        assert (run.predict_proba(form) == expected).all()
    for one in (pictures[1], pixels[1], pictures[1].convert("RGBA")):
        assert run.predict(one) == [("0", run.classes[expected[1].argmax()], expected[1].max())]
    assert run.evaluate((pixels, labels)) == run.evaluate(frame) == run.evaluation
    assert np.stack(list(run.head(run.embed(pictures)))) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "given", [[], 3, np.zeros((2, 3, 12, 12)), np.zeros((4, 5)), [[1], [1, 2]]]
)
def test_what_is_no_image_is_refused(run, given):
    with pytest.raises(api.InputError):
        run.predict(given)


def test_arrays_and_frames_train_as_files_do(tmp_path):
    (rows, labels), (new, _) = clusters([20] * 3, 1), clusters([20] * 3, 2)
    frame = pd.DataFrame(rows).add_prefix("x")
    forms = [
        (write_features(tmp_path / "s.npz", rows, labels), write_features(tmp_path / "t.npz", new)),
        ((rows, labels), new),
        (frame.assign(label=labels), pd.DataFrame(new).add_prefix("x").iloc[:, ::-1]),
    ]
    runs = [
        api.adapt(*x, tmp_path / str(n), method="dan", iterations=9) for n, x in enumerate(forms)
    ]
    first, *others = (np.array(weights_in(run.weights)["fc7"][0]) for run in runs)
    assert all(other == pytest.approx(first, abs=1e-5) for other in others)
    with pytest.raises(api.InputError, match="NaN"):
        runs[2].predict(frame.mask(frame > 2))


def test_runners_up_and_mistakes(run, domains, tmp_path):
    images = domains / "target_images"
    c2dan("predict", run.folder, images, "--top", 9, "--out", tmp_path / "top")
    c2dan("evaluate", run.folder, images, "--mistakes", tmp_path / "wrong")
    top, wrong = (
        list(csv.DictReader((tmp_path / n).read_text().splitlines())) for n in ("top", "wrong")
    )
    found = [[float(row[f"confidence{rank}"]) for rank in ("", "_2", "_3")] for row in top]
    assert found == pytest.approx(-np.sort(-run.predict_proba(images)), abs=1e-6)
    expected = [(r["path"], r["label"]) for r in top if not r["path"].startswith(r["label"])]
    assert [(row["path"], row["predicted"]) for row in wrong] == expected != []


def test_dir_shows_the_api():
    assert {"adapt", "Run"} <= set(dir(api))
