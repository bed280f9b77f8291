"""The server's .env: a block that each deploy writes, and the server's own lines, which no deploy touches."""

import re
from pathlib import Path

from stackctl import dotenv
from stackctl.files import write_private

BEGIN = "# ---- Written by `stack deploy`, from the target's file. This server's own lines go below. ----\n"
END = "# ---- End of what `stack deploy` writes ----\n"
BLOCK = re.compile(f"(?s){re.escape(BEGIN)}.*?{re.escape(END)}")


def read(root: Path) -> str:
    return (root / ".env").read_text("utf-8-sig") if (root / ".env").exists() else ""


def values(text: str) -> dict[str, str]:
    lines = filter(None, map(dotenv.LINE.fullmatch, text.splitlines()))
    return {line["name"]: line["double"] or line["single"] or line["bare"] or "" for line in lines}


def own(text: str) -> dict[str, str]:
    return values(BLOCK.sub("", text))


def with_block(text: str, lines: dict[str, str]) -> str:
    taken = own(text)
    return BEGIN + "".join(f"{line}\n" for name, line in lines.items() if name not in taken) + END + BLOCK.sub("", text)


def write(root: Path, text: str) -> None:
    if text != read(root):
        path = (root / ".env").resolve()
        write_private(partial := path.with_name(f"{path.name}.partial"), text)
        partial.replace(path)
