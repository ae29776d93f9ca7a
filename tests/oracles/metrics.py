"""Evaluates the metrics of perf's pmu-events folder, as its JSON files state them.

Usage: metrics.py SLOTS MIDR COUNTS FILE...
COUNTS is NAME=VALUE,... Prints "NAME PERCENT" for each metric whose inputs are all there.
"""

import json
import re
import sys
from pathlib import Path


def identifier(name):
    return re.sub(r"\\?[.-](?=[a-z])", "_", name.lower())


def main():
    slots, midr, counts, *files = sys.argv[1:]
    known = {
        "num_slots": int(slots),
        "d_ratio": lambda part, whole: part / whole,
        "strcmp_cpuid_str": lambda least: int(least >> 4 == int(midr, 0) >> 4 and int(midr, 0) >= least),
    }
    known.update((identifier(it.split("=")[0]), float(it.split("=")[1])) for it in counts.split(","))
    metrics = {}
    for file in files:
        for metric in json.loads(Path(file).read_text()):
            name = metric.get("MetricName") or metric.get("ArchStdEvent")
            metrics.setdefault(name, {}).update(metric)
    shown = {}
    # Twice, because a metric may use one that comes after it.
    for name, metric in 2 * list(metrics.items()):
        try:
            known[name] = eval(identifier(metric["MetricExpr"]).replace("#", "num_"), known)
        except (KeyError, NameError, SyntaxError):
            continue
        shown[name] = known[name] * (100 if metric.get("ScaleUnit", "").startswith("100%") else 1)
    for name, value in shown.items():
        print(name, value)


main()
