"""Downloads and converts a one-file model, as a first start does. The model cache's tests run it as a process."""

import os
import sys

from crosstalk.errors import CrosstalkError
from crosstalk.providers.local import model_cache


def build_model(output_directory):
    print("built")
    (output_directory / "model").write_bytes(model_cache.fetch_file("owner/model", "weights.bin").read_bytes())
    if "killed" in sys.argv:
        os._exit(9)


if __name__ == "__main__":
    if "pinned" in sys.argv:
        model_cache.REVISIONS["owner/model"] = "1" * 40
    try:
        print(model_cache.ensure_converted("model", "owner/model", build_model) / "model")
    except CrosstalkError as error:
        sys.exit(f"error: {error}")
