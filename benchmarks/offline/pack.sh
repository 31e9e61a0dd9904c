#!/bin/sh
# pack.sh OUT: a folder to copy to a GPU machine that has no network. PYTHON must be of the same
# minor version as the Python there, which may be as old as 3.12.
set -eu
out=${1:?Usage: $0 OUT}
here=$(dirname "$0")
export PYTHON="${PYTHON:-python3}" PIP_IGNORE_REQUIRES_PYTHON=1
mkdir -p "$out/wheels" "$out/benchmarks"
for name in c2dan filelock lmdb msgspec; do rm -f "$out/wheels/$name"-*.whl; done
C2DAN_CUDA=1 "$here/../../engine/build_wheel.sh" "$out/wheels"
"$PYTHON" -m pip download --quiet --no-deps --only-binary=:all: -d "$out/wheels" filelock lmdb msgspec
cp "$here"/../*.py "$out/benchmarks/"
cp "$here/install.sh" "$out/"
