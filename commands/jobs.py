"""List the jobs on record, oldest first. The exit status is 1 if one of them has failed or died."""

import argparse
import json
from datetime import datetime

from ..diagnostics.report import printable
from ..faults import InputError
from ..store import jobs, user_data


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="ID", help="only the job with this id")
    parser.add_argument("--limit", type=int, metavar="N", help="only the last N")
    parser.add_argument("--outcome", choices=jobs.OUTCOMES, help="failed takes in those that died")
    parser.add_argument("--state", choices=jobs.STATES, help="how it was accelerated")
    parser.add_argument("--workflow", metavar="ID", help="only this workflow's")
    parser.add_argument("--json", action="store_true", help="print the whole records as JSON")
    parser.add_argument(
        "--user-directory", metavar="FOLDER", help="only the ComfyUI whose user folder this is"
    )


def run(args: argparse.Namespace) -> int:
    if args.limit is not None and args.limit < 1:
        raise InputError("--limit must be 1 or more.")
    folders = user_data.known_folders(args.user_directory)
    filters = {name: value for name in jobs.FILTERS if (value := getattr(args, name))}
    records = jobs.read(args.limit, folders, args.job, **filters)
    if args.job and not records:
        raise InputError(f"No job {args.job} is on record.")
    failed = sum(map(jobs.has_failed, records))
    if args.json:
        print(json.dumps({"jobs": records}, indent=2))
        return int(failed > 0)
    for record in records:
        print(f"{datetime.fromtimestamp(record['time']):%Y-%m-%d %H:%M:%S}", printable(jobs.line(record)))
    troubled = sum(
        jobs.has_failed(one) or any(found["severity"] != "info" for found in jobs.findings(one))
        for one in records
    )
    where = " and ".join(map(str, folders))
    print(f"Jobs on record in {where}: {len(records)}. Fell back or failed: {troubled}.")
    return int(failed > 0)
