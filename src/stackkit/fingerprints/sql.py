"""SQL, with or without Jinja, as the tokens that give it its meaning.

Digests are stored, so these rules must never change: that is why no library's tokenizer or keywords are used.
"""

import re

KEYWORDS = frozenset(
    """
    add all alter analyze and any array as asc at begin between bigint boolean both by cascade case cast char check
    coalesce collate column commit conflict constraint copy create cross cube current current_date current_timestamp
    date day decimal default delete desc distinct do double drop else end escape except excluded exists false fetch
    filter first float following for foreign from full group grouping having hour if ilike in index inner insert int
    integer intersect interval into is join json jsonb key last lateral leading left like limit local lock matched
    materialized merge minute month natural next not nothing null nulls numeric offset on only or order outer over
    overwrite partition preceding precision primary qualify range real recursive references replace returning right
    rollup row rows schema second select set sets similar smallint stdin stdout table temp temporary text then time
    timestamp timestamptz to trailing true truncate unbounded union unique update using values varchar view week when
    where window with within without year zone
    """.split()  # noqa: SIM905
)

JINJA = r"\{\{.*?\}\}|\{%.*?%\}"
TOKEN = re.compile(
    rf"""
      (?P<comment> --[^\n]* | /\*(?![+!])(?:(?!/\*).)*?\*/ )
    | \{{\#.*?\#\}}
    | (?P<verbatim> ^[ \t]*(?:\#|//)[^\n]* | /\*[+!].*?\*/ | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag) | %\(\w+\)s )
    | (?P<quoted> [eE]'(?:\\.|''|[^'\\])*+' | \w*'(?:{JINJA}|''|\\[^']|[^'\\])*+'
                | (?:"(?:{JINJA}|\\[^"]|[^"\\])*+")+ | `[^`]*` )
    | (?P<statement> \{{%.*?%\}} )
    | (?P<word> (?:(?<!:):|[@$])? (?:\w+ | \{{\{{.*?\}}\}} | \{{\w*\}})+ ) (?P<call>(?=\s*\())?
    | (?P<unclear> (?:['"`]|/\*).* )
    | (?P<sign> \S )
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
JINJA_TAG = re.compile(JINJA, re.DOTALL)
JINJA_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+|\S""", re.DOTALL)
JINJA_PADDING = re.compile(r"\{\{\s*(.*?)\s*\}\}", re.DOTALL)
STATEMENT = re.compile(
    r"""(?:\s|--[^\n]*\n)*+
    (?=[a-z]+\b|[A-Z]+\b)  # "Select a file from the list" is a sentence.
    (?i: select\s.*\bfrom\s | with\s.*\bas\s*\( | (?:insert|merge)\s+into\s | delete\s+from\s | update\s+\S+\s+set\s
       | (?:create|drop|alter|truncate)\s+(?:\w+\s+){0,3}(?:table|view|index|schema)\s )""",
    re.VERBOSE | re.DOTALL,
)


def is_statement(text: str) -> bool:
    return bool(STATEMENT.match(text))


def tokens(sql: str) -> list[str]:
    """From a quote or a comment whose end depends on the dialect, the rest is kept as it is written."""
    found = []
    for match in TOKEN.finditer(sql):
        if text := match["comment"]:
            found += [_jinja(tag) for tag in JINJA_TAG.finditer(text)]  # Jinja does not know that it is in one.
        elif text := match["quoted"]:
            found.append(JINJA_PADDING.sub(r"{{\1}}", text))
        elif text := match["word"] or match["statement"]:
            any_case = text.lower() in KEYWORDS or (match["call"] is not None and text.isidentifier())
            found.append(text.lower() if any_case else JINJA_TAG.sub(_jinja, text))
        elif text := match["verbatim"] or match["unclear"] or match["sign"]:
            found.append(text.lstrip())
    return found[:-1] if found[-1:] == [";"] else found


def _jinja(tag: re.Match[str]) -> str:
    parts = JINJA_TOKEN.findall(tag[0])
    return " ".join(f"'{part[1:-1]}'" if part[0] == '"' and len(part) > 1 else part for part in parts)
