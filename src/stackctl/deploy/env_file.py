"""The server's .env: a block that each deploy writes, and the server's own lines, which no deploy touches."""

import re
from pathlib import Path

from stackctl.files import write_private
from stackkit.settings.env_file import parse

BEGIN = "# ---- Written by `stack deploy`, from the target's file. This server's own lines go outside. ----\n"
END = "# ---- End of what `stack deploy` writes ----\n"
BLOCK = re.compile(f"(?s){re.escape(BEGIN)}.*?{re.escape(END)}")


def read(root: Path) -> str:
    return (root / ".env").read_text("utf-8-sig") if (root / ".env").exists() else ""


def values(text: str) -> dict[str, str]:
    return parse(text).values


def own(text: str) -> dict[str, str]:
    return values(BLOCK.sub("", text))


def with_block(text: str, lines: dict[str, str]) -> str:
    """The block comes last, so that it can use the server's secrets, as ${NAME}."""
    rest, taken = BLOCK.sub("", text), own(text)
    block = "".join(f"{line}\n" for name, line in lines.items() if name not in taken)
    return rest + "\n" * (rest[-1:] not in ("", "\n")) + BEGIN + block + END


def write(root: Path, text: str) -> None:
    if text != read(root):
        path = (root / ".env").resolve()
        write_private(partial := path.with_name(f"{path.name}.partial"), text)
        partial.replace(path)
