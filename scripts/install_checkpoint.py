"""Make a run's checkpoint the default: python scripts/install_checkpoint.py FOLDER. The package brings its own code."""

import json
import shutil
import sys
from pathlib import Path

from pfn_ope_hf import DEFAULT_CHECKPOINT

if __name__ == "__main__":
    source, target = Path(sys.argv[1]), Path(DEFAULT_CHECKPOINT)
    for name in ("training.json", "model.safetensors"):
        shutil.copyfile(source / name, target / name)
    for name in ("config.json", "processor_config.json"):
        settings = {key: value for key, value in json.loads((source / name).read_bytes()).items() if key != "auto_map"}
        (target / name).write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n")
