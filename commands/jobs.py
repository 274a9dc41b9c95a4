"""List the jobs that a guard took part in, oldest first, and say which fell back."""

import argparse
import json
from datetime import datetime

from ..diagnostics.report import printable
from ..store import jobs, user_data


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the whole records as JSON")
    parser.add_argument(
        "--user-directory", metavar="FOLDER", help="only the ComfyUI whose user folder this is"
    )


def run(args: argparse.Namespace) -> int:
    folders = user_data.known_folders(args.user_directory)
    records = jobs.read(folders=folders)
    if args.json:
        print(json.dumps({"jobs": records}, indent=2))
        return 0
    for record in records:
        print(f"{datetime.fromtimestamp(record['time']):%Y-%m-%d %H:%M:%S}", printable(jobs.line(record)))
    troubled = sum(
        any(f["severity"] != "info" for g in one["guards"] for f in g["findings"]) for one in records
    )
    where = " and ".join(map(str, folders))
    print(f"Jobs on record in {where}: {len(records)}. Fell back or failed: {troubled}.")
    return 0
