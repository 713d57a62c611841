"""Run an exported model with onnxruntime and nothing of foxhunt.

python examples/onnx_alone.py MODEL.onnx ROWS.csv

The CSV has a `time` in ISO 8601, and columns named as the graph's fields: open, high, low, close and volume for bars,
or bid_price_1, bid_size_1, ask_price_1, ask_size_1 and so on for a book. The first 1,000 rows are only history.
"""

import csv
import json
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import onnxruntime

HISTORY = 1000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def nanoseconds(text):
    stamp = datetime.fromisoformat(text)
    return (stamp.replace(tzinfo=stamp.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000


options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
facts = json.loads(session.get_modelmeta().custom_metadata_map["foxhunt"])
state = np.array(facts["initial_state"])

with open(sys.argv[2], newline="") as file:  # noqa: PTH123
    for number, record in enumerate(csv.DictReader(file)):
        inputs = {
            "state": state,
            "time": np.array(nanoseconds(record["time"])),
            "row": np.array([record.get(name) or default for name, default in facts["fields"].items()], float),
            "held": np.array(np.nan),  # With a broker, the units really held go here.
            "trading": np.array(number >= HISTORY),
        }
        state, status, units, target = session.run(["next_state", "status", "units", "target"], inputs)
        if status:
            print(record["time"], "rejected:", facts["statuses"][status], file=sys.stderr)
        elif units:
            print(f"{record['time']},{units:.6f},{target:g}")
