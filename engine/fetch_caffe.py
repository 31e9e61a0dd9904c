"""Build step: gets the pinned Caffe source, checks it, patches it and extends its caffe.proto."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path, PurePosixPath

COMMIT = "99bd99795dcdf0b1d3086a8d67ab1782a8a08383"
GITHUB_ARCHIVE = f"https://github.com/BVLC/caffe/archive/{COMMIT}.tar.gz"
# Archives of one commit differ in their bytes, so the hash is over the files that the build uses.
USED = ("LICENSE", "include/", "src/", "python/", "tools/", "examples/", "models/")
TREE_SHA256 = "399f511fca19f9345ddf8e75a5d13f251fb9b452d67822a58bf4da807367f548"
PROTO = "src/caffe/proto/caffe.proto"

Tree = dict[str, bytes]


def read_archive(path: Path) -> Tree:
    """The used files of an archive, with or without a top folder. Refuses any other source."""
    tree = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name).as_posix().removeprefix(f"caffe-{COMMIT}/")
            if name.startswith(USED) and member.isfile() and (file := archive.extractfile(member)):
                tree[name] = file.read()
    listing = "".join(f"{hashlib.sha256(tree[name]).hexdigest()} {name}\n" for name in sorted(tree))
    found = hashlib.sha256(listing.encode()).hexdigest()
    if found != TREE_SHA256:
        raise OSError(f"{path.name} is not Caffe {COMMIT[:7]}: its files hash to {found}")
    return tree


def from_debian(folder: Path) -> Path:
    """Debian 11's source package, from this machine's mirror, leaving apt's own state alone."""
    listed = subprocess.check_output(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)"], text=True
    )
    mirrors = [uri for uri in dict.fromkeys(listed.split()) if uri.rstrip("/").endswith("/debian")]
    if not mirrors:
        raise OSError("apt knows no Debian mirror")
    (folder / "lists/partial").mkdir(parents=True)
    # The tree's hash vouches for the download; Debian 11's key may not be on this machine.
    (folder / "sources.list").write_text(f"deb-src [trusted=yes] {mirrors[0]} bullseye main\n")
    apt = ["apt-get", "-qq"]
    for option in (
        "Etc::SourceList={}/sources.list",
        "Etc::SourceParts={}/none",
        "State::Lists={}/lists",
        "Cache={}",
    ):
        apt += ["-o", "Dir::" + option.format(folder)]
    for action in (["update"], ["source", "--download-only", "caffe"]):
        subprocess.run(apt + action, cwd=folder, check=True, capture_output=True)
    return next(folder.glob("caffe_*.orig.tar.gz"))


def from_github(folder: Path) -> Path:
    with urllib.request.urlopen(GITHUB_ARCHIVE, timeout=60) as response:
        (folder / "github.tar.gz").write_bytes(response.read())
    return folder / "github.tar.gz"


def obtain(cached: Path) -> Tree:
    if given := os.environ.get("C2DAN_CAFFE_ARCHIVE"):
        print(f"Caffe source: {given}")
        return read_archive(Path(given))
    if cached.exists():
        return read_archive(cached)
    sources: dict[str, Callable[[Path], Path]] = {"Debian": from_debian, "GitHub": from_github}
    failures = []
    for name, download in sources.items():
        with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
            try:
                archive = download(Path(folder))
                tree = read_archive(archive)
            except (OSError, subprocess.CalledProcessError, tarfile.TarError) as error:
                failures.append(f"{name}: {error}")
                continue
            archive.replace(cached)
            print(f"Caffe source: {name}")
            return tree
    raise OSError("\n".join([*failures, f"Download {GITHUB_ARCHIVE} and set C2DAN_CAFFE_ARCHIVE."]))


def extend_proto(proto: str, addition: str) -> str:
    """Moves each `extend X {...}` block into message X, and appends the rest.

    Real protobuf extensions would need [brackets] in prototxts.
    """
    block = re.compile(r"^extend (\w+) \{\n(.*?)^\}\n", re.MULTILINE | re.DOTALL)
    for message, fields in block.findall(addition):
        end = proto.index("\n}\n", proto.index(f"\nmessage {message} {{")) + 1
        proto = proto[:end] + fields + proto[end:]
    return proto + block.sub("", addition)


def write_changed(tree: Tree, folder: Path) -> None:
    """Unchanged files keep their times, so that only what changed is compiled again."""
    for name, content in tree.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def patched(tree: Tree) -> Tree:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_changed(tree, folder)
        for patch in sorted(Path(__file__).resolve().with_name("patches").glob("*.patch")):
            subprocess.run(
                ["patch", "--silent", "--fuzz=0", "-p1", "-i", patch], cwd=folder, check=True
            )
        return {name: (folder / name).read_bytes() for name in tree}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("protos", type=Path, nargs="*")
    arguments = parser.parse_args()
    try:
        tree = patched(obtain(arguments.out.with_suffix(".tar.gz")))
    except (OSError, tarfile.TarError) as error:
        sys.exit(f"Cannot get Caffe's source. {error}")
    for path in arguments.protos:
        tree[PROTO] = extend_proto(tree[PROTO].decode(), path.read_text()).encode()
    write_changed(tree, arguments.out)


if __name__ == "__main__":
    main()
