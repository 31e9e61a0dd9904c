"""Downloads of pinned files. Both kinds are tried again when the connection fails."""

import sys
from dataclasses import dataclass
from pathlib import Path

from ...data_prep.support.cache import file_hash
from ...data_prep.support.errors import InputError


def failure(what: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot download {what}: {' '.join(str(error).split())[:300].rstrip('.')}. Get the file "
        "another way, convert it with 'c2dan weights --from', and pass that as --weights."
    )


def announce(what: str, megabytes: int) -> None:
    print(f"Downloading {what}, about {megabytes} MB", file=sys.stderr)


@dataclass(frozen=True)
class WebFile:
    url: str
    digest: str  # as "sha256:..."
    megabytes: int

    def fetch(self, folder: Path) -> Path:
        import pooch  # Both libraries are slow to import.

        announce(self.url, self.megabytes)
        name = self.url.rpartition("/")[2]
        source = pooch.Pooch(folder, "", {name: self.digest}, {name: self.url}, retry_if_failed=2)
        try:
            return Path(source.fetch(name, downloader=pooch.HTTPDownloader(progressbar=True)))
        except (OSError, ValueError) as error:
            raise failure(self.url, error) from None


@dataclass(frozen=True)
class HubFile:
    """It goes into Hugging Face's own cache, and follows HF_HOME, HF_ENDPOINT and HF_HUB_OFFLINE."""

    repository: str
    revision: str
    sha256: str
    megabytes: int
    name: str = "model.safetensors"

    def fetch(self, _: Path) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if not try_to_load_from_cache(self.repository, self.name, revision=self.revision):
            announce(f"{self.repository} from Hugging Face", self.megabytes)
        try:
            path = Path(hf_hub_download(self.repository, self.name, revision=self.revision))
        except Exception as error:  # Its HTTP client's errors share no base with its own.
            raise failure(f"{self.repository} from Hugging Face", error) from None
        if file_hash(path) != self.sha256:
            raise InputError(f"{path.resolve()} lacks the sha256 {self.sha256}. Remove it.")
        return path
