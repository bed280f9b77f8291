"""The DAGs and their links, in Mermaid."""

import re

from stackops.check.parsing import Folder
from stackops.check.references import references


def mermaid(folder: Folder) -> str:
    """Arrows run the way the data does. Twins are left out."""
    named = list(references(folder))
    names = {name for name, each in folder.dags.items() if not each.outline.twin}
    # Nodes are numbered, because Mermaid reads a name such as "end" as syntax.
    nodes = {name: f"n{index}" for index, name in enumerate(sorted(names | {each.target for each in named}))}
    lines = [f'{node}["{_text(name)}{"" if name in folder.dags else " (missing)"}"]' for name, node in nodes.items()]
    for each in named:
        own, target = nodes[each.owner.dag.dag_id], nodes[each.target]
        lines.append(f"{target} --> {own}" if each.waits else f"{own} -. triggers .-> {target}")
    return "\n    ".join(["flowchart LR", *dict.fromkeys(lines)])


def _text(name: str) -> str:
    """As character codes, all that could be Mermaid, HTML or Markdown. An underscore inside a word cannot."""
    return re.sub(r"[^\w .-]|\b_+|_+\b", lambda found: "".join(f"#{ord(each)};" for each in found[0]), name)
