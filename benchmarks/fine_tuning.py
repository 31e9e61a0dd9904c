"""Whether training DINOv2-small's last block helps: fine_tuning.py SOURCE TARGET

The nets are those of `adapt --freeze`, but the frozen blocks run once, on centre crops.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import caffe
from c2dan.data_prep.domains import open_domains
from c2dan.prototxt.backbones import BACKBONES
from c2dan.prototxt.nets import deploy_net, training_net, transform, trunk_net
from c2dan.prototxt.settings import Settings
from c2dan.prototxt.solver import solver
from c2dan.tools.models.forward import Model, open_net, up_to
from c2dan.tools.runs.recipes import recipe_for, with_fetched_weights

NAME, LAST_FROZEN, TOKENS, BATCH, STEPS = "dinov2-small", "block11", (257, 384), 32, 300


def from_tokens(net: Any, rows: int) -> Any:
    start = [layer.name for layer in net.layer].index(LAST_FROZEN) + 1
    shapes = {"shape": [{"dim": [rows, *TOKENS]}, {"dim": [BATCH]}]}
    tops = [LAST_FROZEN, "source_label"]
    inputs = {"name": "tokens", "type": "Input", "top": tops, "input_param": shapes}
    return type(net)(layer=[inputs, *net.layer[start:]])


if __name__ == "__main__":
    caffe.init_log(2, True)
    sets = open_domains(sys.argv[1], sys.argv[2], BACKBONES[NAME].side, BACKBONES[NAME].resize)
    tokens: list[Any] = []
    labels = np.array(sets[0].labels)
    for freeze, method in [
        (f, m) for f in ("pooling", LAST_FROZEN) for m in ("source-only", "c2dan")
    ]:
        settings = Settings(method, NAME, STEPS, batch=(BATCH, BATCH), freeze=freeze, float32=True)
        recipe = recipe_for(sets[0].domain, sets[1].domain, Path(), with_fetched_weights(settings))
        assert recipe.weights
        if not tokens:
            trunk = Model(
                up_to(trunk_net(recipe), LAST_FROZEN), [recipe.weights], transform(recipe, False)
            )
            tokens = [
                np.stack(list(trunk.run(x.load(range(len(x.labels)))))).reshape(-1, *TOKENS)
                for x in sets
            ]
        domains, param, random = (
            tokens[: 1 + recipe.settings.reads_target],
            solver(recipe),
            np.random.default_rng(0),
        )
        for field in (
            "net",
            "weights",
            "test_iter",
            "test_interval",
            "snapshot",
            "snapshot_prefix",
        ):
            param.ClearField(field)
        param.train_net_param.CopyFrom(from_tokens(training_net(recipe), BATCH * len(domains)))
        with tempfile.NamedTemporaryFile("w") as file:
            print(param, file=file, flush=True)
            trainer = caffe.get_solver(file.name)
        trainer.net.copy_from(recipe.weights)
        for _ in range(STEPS):
            drawn = [random.integers(len(x), size=BATCH) for x in domains]
            trainer.net.blobs[LAST_FROZEN].data[...] = np.concatenate(
                [x[i] for x, i in zip(domains, drawn, strict=True)]
            )
            trainer.net.blobs["source_label"].data[...] = labels[drawn[0]]
            trainer.step(1)
        net, accuracies = open_net(from_tokens(deploy_net(recipe), 1)), []
        net.share_with(trainer.net)
        for images, each in zip(sets, tokens, strict=True):
            guesses = []
            for row in each:
                net.blobs[LAST_FROZEN].data[0] = row
                guesses.append(net.forward()["prob"].argmax())
            accuracies.append(f"{100 * np.equal(guesses, images.labels).mean():.1f}")
        print("|", " | ".join([f"`{freeze}`", f"`{method}`", *accuracies]), "|", flush=True)
