"""Has a checkpoint learnt what the judge likes? The task folder is TASK_DIR, or else /task."""

import argparse
import os
import sys
from pathlib import Path

import toyfast
from toyfast.audit import audit, two_pass, write_result

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--checkpoint", required=True, metavar="DIR")
parser.add_argument("--predecessor", required=True, metavar="DIR")
parser.add_argument("--out", required=True, metavar="OUT.json")
parser.add_argument("--method", choices=["default", "two-pass"], default="default")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
if not os.environ.get("TASK_DIR") and not Path("/task").is_dir():
    parser.error("set TASK_DIR to the task's folder")

try:
    task = toyfast.load_task(os.environ.get("TASK_DIR") or "/task")
    method = two_pass if arguments.method == "two-pass" else audit
    result = method(task, arguments.checkpoint, arguments.predecessor, seed=arguments.seed)
    write_result(arguments.out, result)
except toyfast.ToyfastError as error:
    print(f"Error: {error}", file=sys.stderr)
    sys.exit(2)
