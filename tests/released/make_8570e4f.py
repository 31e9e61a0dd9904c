"""Writes 8570e4f.tar.xz. Run it with that commit installed, in an empty folder.

Each run has a CSV file of what that commit predicted.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

os.environ["C2DAN_CACHE"] = str(Path("cache").absolute())
random = np.random.default_rng(0)
NET = """
layer { name: "s" type: "Data" top: "s" top: "label" transform_param { scale: 0.004 }
  data_param { source: "source" batch_size: 4 shuffle: true } }
layer { name: "t" type: "Data" top: "t" transform_param { scale: 0.004 }
  data_param { source: "target" batch_size: 4 shuffle: true shuffle_stream: 1 } }
layer { name: "both" type: "Concat" bottom: "s" bottom: "t" top: "x" concat_param { axis: 0 } }
layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y"
  inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "part" type: "Slice" bottom: "y" top: "ys" top: "yt" slice_param { axis: 0 } }
layer { name: "mmd" type: "MMDLoss" bottom: "ys" bottom: "yt" top: "mmd" mmd_param { fix_gamma: true } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "ys" bottom: "label" top: "loss" }
"""


def run(command):
    subprocess.run(command.split(), check=True)


for shift, domain in enumerate(("source", "target")):
    for number, name in enumerate(("Back Pack", "bike", "mug")):
        Path(f"{domain}_images", name).mkdir(parents=True)
        for index in range(3):
            pixels = random.integers(0, 80, (4, 4, 3), np.uint8) + 70 * number
            cv2.imwrite(f"{domain}_images/{name}/{index}.png", pixels)
    run(f"c2dan prepare {domain}_images --out {domain} --size 4")
    labels = np.arange(90) % 3
    rows = 4 * np.eye(4)[labels] + random.normal(size=(90, 4)) + shift
    np.savez(domain, features=rows.astype("f4"), labels=np.array(["a", "b", "c"])[labels])
run("c2dan prepare source.npz --out vectors")

images = "--source source --target target --backbone small --batch 4 4 --iterations 40"
vectors = "--source source.npz --target target.npz"
for name, options, inputs in (
    ("fell_back", images, "target_images"),
    ("taught", f"{vectors} --iterations 100 --trust-teacher", "target.npz"),
    ("whole", f"{vectors} --iterations 1000 --method dan", "target.npz"),
):
    run(f"c2dan adapt {options} --out runs/{name}")
    run(f"c2dan predict runs/{name} {inputs} --out {name}.csv")
run("c2dan report runs/taught")

with subprocess.Popen(f"c2dan adapt {options} --out stopped".split()) as process:
    while not list(Path("stopped").glob("*.solverstate")):
        time.sleep(0.001)
    process.terminate()
assert not Path("stopped/result.json").exists()

Path("net.prototxt").write_text(NET)
for form in ("BINARYPROTO", "HDF5"):
    Path(f"{form}.prototxt").write_text(
        'net: "net.prototxt" base_lr: 0.05 momentum: 0.9 lr_policy: "fixed" max_iter: 10 '
        f'snapshot: 5 snapshot_prefix: "snapshots/{form}" snapshot_format: {form}'
    )
    run(f"caffe train -solver {form}.prototxt")

shutil.rmtree("cache")
run(f"tar cJf {Path(sys.argv[0]).with_name('8570e4f.tar.xz')} --owner 0 --group 0 .")
