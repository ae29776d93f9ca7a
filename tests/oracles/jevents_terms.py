"""Prints the core events that perf's build, jevents.py, makes of one architecture's JSON files.

Usage: jevents_terms.py PMU_EVENTS ARCH
Each line is "CPU_ID NAME TERMS", for each CPU of the architecture's map.
"""

import importlib
import sys
from pathlib import Path


def main():
    folder, arch = sys.argv[1:]
    sys.dont_write_bytecode = True
    sys.path.insert(0, folder)
    jevents = importlib.import_module("jevents")
    root = Path(folder, "arch", arch)
    jevents.preprocess_arch_std_files(root)
    for line in (root / "mapfile.csv").read_text().splitlines():
        if not line.endswith(",core"):
            continue
        cpu_id, _, table, _ = line.split(",")
        for file in (root / table).glob("*.json"):
            for event in jevents.read_json_events(file, ""):
                if event.name and event.pmu == "default_core":
                    print(cpu_id, event.name, event.event)


main()
