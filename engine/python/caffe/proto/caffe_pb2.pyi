from typing import Any

# The messages are made at import, from caffe.desc.
def __getattr__(name: str) -> Any: ...
