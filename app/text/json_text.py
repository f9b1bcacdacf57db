"""JSON as Quoth stores it and shows it to models: compact, with every character as itself."""

import json

dump_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
