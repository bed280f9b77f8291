"""The `sample-data` command."""

import argparse
import json
import os
import signal
import sys
import time
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sample_data.folder import SftpFolder
from sample_data.generator import Generator, Refused

EXTERNAL = Path("/run/secrets/sftp/external")  # Names the settings that point to outside systems.
FIRST_START = Path("/run/secrets/sftp/first_start")
HEARTBEAT = Path("/run/sample-data.beat")  # read by the health check
SECONDS_BETWEEN_LOOKS = 10


def serve(generator: Generator) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    start = json.loads(FIRST_START.read_text())
    said = ""
    while True:
        try:
            if written := generator.supply(date.fromisoformat(start["day"]), start["samples"], datetime.now(UTC)):
                print(f"Wrote {written} sample files.")
        except Refused as refusal:
            if str(refusal) != said:
                print(said := str(refusal))
        HEARTBEAT.touch()
        time.sleep(SECONDS_BETWEEN_LOOKS)


def time_zone() -> ZoneInfo:
    name = os.environ.get("STACK_TIMEZONE") or "UTC"
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise Refused(f"STACK_TIMEZONE is {name!r}, which is no time zone. Use a name like Europe/London.") from None


def main() -> None:
    parser = argparse.ArgumentParser(prog="sample-data", description="Made-up files for the SFTP stand-in.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", help="write each day's and hour's file as it ends")
    commands.add_parser("remove", help="stop for good, and delete the files that are still the generator's")
    write = commands.add_parser("write", help="write the files of a range of days, both ends included")
    write.add_argument("--from", dest="first", type=date.fromisoformat, required=True, metavar="DAY")
    write.add_argument("--to", dest="last", type=date.fromisoformat, required=True, metavar="DAY")
    args = parser.parse_args()

    settings = os.environ | dict.fromkeys(EXTERNAL.read_text().split(), "set")
    generator = Generator(SftpFolder(Path("/srv/sftp"), owner="partner"), settings, time_zone())
    if args.command == "serve":
        serve(generator)
    elif args.command == "write":
        written = generator.write(args.first, args.last, datetime.now(UTC))
        print(f"Sample files for {args.first} to {args.last} are on the SFTP stand-in ({written} new).")
    else:
        print(f"Stopped the generator for good and deleted its {generator.remove()} files.")


if __name__ == "__main__":
    try:
        main()
    except Refused as refusal:
        sys.exit(str(refusal))
