"""call_reader.py FILE.py:FUNCTION SCORES RESULT

Writes what a user's reader makes of a file as JSON. It is a program, since a worker never imports
a user's code, and the files that a program opens count in the keys.
"""

import json
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    reader, scores, result = sys.argv[1:]
    file, _, function = reader.rpartition(":")
    sys.path[0] = str(Path(file).absolute().parent)
    found = runpy.run_path(file)[function](Path(scores))
    Path(result).write_text(json.dumps(found, default=lambda array: array.tolist()))
