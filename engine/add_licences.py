"""Build step: `add_licences.py WHEEL LIBRARY` adds the notices of the libraries that LIBRARY loads."""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile


def notices(library: str) -> Iterator[tuple[str, Path]]:
    loaded = subprocess.check_output(["ldd", library], text=True)
    patterns = [f"*/{name}" for name in re.findall(r"(\S+) => (?:/usr)?/lib", loaded)]
    owners = subprocess.run(["dpkg", "-S", *patterns], capture_output=True, text=True).stdout
    for package in sorted(set(re.findall(r"^([^:\s]+):", owners, re.MULTILINE))):
        yield package, Path("/usr/share/doc", package, "copyright")
    for wheel in metadata.distributions(name="onednn-cpu-gomp"):
        for file in wheel.files or []:
            if file.name in ("LICENSE", "THIRD-PARTY-PROGRAMS"):
                yield f"onednn-{file.name}", Path(file.locate())


if __name__ == "__main__":
    names = defaultdict(list)  # Packages of one source share a notice, and Boost's is large.
    for name, path in dict(notices(sys.argv[2])).items():
        names[path.read_bytes()].append(name)
    with ZipFile(sys.argv[1], "a", ZIP_DEFLATED) as archive:
        for text, owners in names.items():
            archive.writestr(f"caffe/licences/{'+'.join(owners)}", text)
