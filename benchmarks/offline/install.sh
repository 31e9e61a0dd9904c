#!/bin/sh
# Installs the wheels beside this script into ./venv, with no network, and runs the self-test and
# the benchmark; arguments go to the benchmark. NVIDIA's wheels and the common packages are borrowed
# from PYTHON's environment, which is left unchanged.
set -eu
cd "$(dirname "$0")"
python=${PYTHON:-python3}
"$python" -m venv --without-pip --clear venv
"$python" -m pip --python venv/bin/python install --quiet --no-index --no-deps --ignore-requires-python wheels/*.whl
"$python" - "$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')" <<'END'
import sys
from importlib.util import find_spec
from pathlib import Path

site = Path(sys.argv[1])
(site / "borrowed.pth").write_text("\n".join(filter(None, sys.path)))
needed = ["nvidia.cu13", "nvidia.cudnn", "numpy", "cv2", "google.protobuf", "PIL", "safetensors", "scipy", "six", "threadpoolctl", "tqdm"]
missing = [name for name in needed if not (find_spec(name.split(".")[0]) and find_spec(name))]
if missing:
    sys.exit(f"{sys.executable} lacks these packages: {', '.join(missing)}.")
# Caffe looks for NVIDIA's libraries beside itself.
(site / "nvidia").symlink_to(Path(find_spec("nvidia.cu13").submodule_search_locations[0]).parent)
END
venv/bin/c2dan selftest
if venv/bin/python -c 'import caffe, sys; sys.exit(not caffe.gpu_count())'; then
  venv/bin/python benchmarks/gpu.py "$@"
fi
