#!/bin/sh
# build_wheel.sh OUT: a wheel that holds every library it needs, but for NVIDIA's and the C and C++
# runtimes. C2DAN_CUDA=1 builds with CUDA, and PYTHON picks the interpreter.
set -eu
out=$(realpath -m "${1:?Usage: $0 OUT}")
cd "$(dirname "$0")/.."
python=${PYTHON:-$(command -v "python$(cat .python-version)" || echo python3)}
export C2DAN_BUNDLED=1 CMAKE_BUILD_PARALLEL_LEVEL="${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
engine/install_system_packages.sh

native=$("$python" engine/native_requirements.py)
work=$PWD/build/wheel-$("$python" -c 'import sys; print(sys.implementation.cache_tag)')
case $native in *nvidia*) work=$work-cuda ;; esac
[ -x "$work/venv/bin/pip" ] || "$python" -m venv "$work/venv"
export PATH="$work/venv/bin:$PATH"
pip install --quiet --upgrade pip
printf '%s\n' "$native" | xargs pip install --quiet --group build --group wheel

rm -rf "$work/plain"
pip wheel --quiet --no-deps --no-build-isolation -Cbuild-dir="$work/cmake" -w "$work/plain" .
python engine/add_licences.py "$work"/plain/*.whl "$work/cmake/engine/libcaffe.so"
LD_LIBRARY_PATH=$work/venv/lib auditwheel repair --exclude 'libcublas*' --exclude 'libcuda*' \
  --exclude 'libcudnn*' --exclude 'libcurand*' -z 9 -w "$out" "$work"/plain/*.whl
