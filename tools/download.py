"""Downloads that are checked by hash."""

import hashlib
import http.client
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from ..data_prep.errors import InputError
from ..data_prep.parallel import progress


@dataclass(frozen=True)
class Download:
    url: str
    algorithm: str
    digest: str

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            return hashlib.file_digest(file, self.algorithm).hexdigest() == self.digest

    def fetch(self, folder: Path) -> Path:
        path = folder / self.url.rsplit("/", 1)[-1]
        try:
            with urllib.request.urlopen(self.url, timeout=60) as response, path.open("wb") as file:
                size = int(response.headers.get("Content-Length", 0))
                with progress(path.name, size >> 20, "MiB") as bar:
                    while chunk := response.read(1 << 20):
                        file.write(chunk)
                        bar.update()
        except (OSError, http.client.HTTPException) as error:
            raise InputError(
                f"Cannot download {self.url}: {error}. "
                "Get the file another way, and convert it with 'c2dan weights --from'."
            ) from None
        if not self.matches(path):
            raise InputError(f"{self.url} gave a file whose {self.algorithm} is not {self.digest}.")
        return path
