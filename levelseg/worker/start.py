"""The script that the client starts. It sets the import path before anything imports numpy."""

import json
import os
import sys

if __name__ == "__main__":
    configuration = json.loads(os.environ.pop("LEVELSEG_WORKER"))
    sys.path[:0] = configuration.pop("paths")

    from levelseg.worker.server import serve

    serve(**configuration)
