#!/usr/bin/env bash
# Builds the image c2dan:TARGET where there is no Docker engine or registry, and runs its demo.
# It needs root, and Debian's buildah and debootstrap. Further options go to `buildah build`.
set -euo pipefail
if [[ ! ${1:-} =~ ^(cpu|cuda)$ ]]; then
  echo "Usage: $0 cpu|cuda [--build-arg NAME=VALUE ...]" >&2
  exit 2
fi
if [ "$(id -u)" != 0 ] || ! type buildah debootstrap >/dev/null 2>&1; then
  echo "Run this as root, after: apt-get install buildah debootstrap" >&2
  exit 1
fi
target=$1
shift
project=$(cd "$(dirname "$0")/.." && pwd)
base=localhost/c2dan-base
# Neither needs the kernel's help, so both work inside another container.
export STORAGE_DRIVER=${STORAGE_DRIVER:-vfs} BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot}

container=""
pip_settings=$(mktemp)
trap 'rm -f "$pip_settings"; [ -z "$container" ] || buildah rm "$container" >/dev/null' EXIT

# In place of the official image: Debian 13 from this machine's mirror, with the certificates that
# this machine has added, and a copy of its Python. That must lie under a prefix of its own.
if ! buildah inspect --type image $base >/dev/null 2>&1; then
  container=$(buildah from scratch)
  root=$(buildah mount "$container")
  # shellcheck disable=SC2016  # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' | awk '/\/debian\/?$/ && !found++')
  debootstrap --variant=minbase --include=ca-certificates trixie "$root" ${mirror:+"$mirror"}
  cp -rL /usr/local/share/ca-certificates "$root/usr/local/share/"
  chroot "$root" sh -c 'update-ca-certificates && apt-get clean'
  python=$("python$(cat "$project/.python-version")" -c 'import os, sys; print(os.path.realpath(sys.base_prefix))')
  mkdir -p "$root$python" && cp -a "$python/." "$root$python"
  buildah config --env PATH="$python/bin":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  buildah commit --rm "$container" $base
  container=""
fi

# Mounted for the build only, since an index's address may hold a password.
index=${PIP_INDEX_URL:-$(python3 -m pip config get global.index-url 2>/dev/null || true)}
printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n%s\n' "${index:+index-url = $index}" >"$pip_settings"

buildah build --file "$project/docker/Dockerfile" --target "$target" --tag "c2dan:$target" \
  --build-arg BASE=$base --pull-never --volume "$pip_settings:/etc/pip.conf:ro" "$@" "$project"

# Unlike `docker run`, buildah has to be told the image's own command.
container=$(buildah from --pull-never "c2dan:$target")
read -ra command <<<"$(buildah inspect --format \
  '{{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}{{range .OCIv1.Config.Cmd}}{{.}} {{end}}' "$container")"
buildah run "$container" -- "${command[@]}"
