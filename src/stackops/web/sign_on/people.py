"""Who someone is and which roles they get, from what the provider says about them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Claims = Mapping[str, Any]


@dataclass(frozen=True)
class Person:
    key: str  # Names and addresses can be changed, or passed on to someone else. This cannot.
    name: str
    first_name: str
    last_name: str
    groups: list[str]

    def roles(self, by_group: Mapping[str, str]) -> set[str]:
        return {by_group[group] for group in self.groups if group in by_group}


def person_in(claims: Claims, groups_claim: str) -> Person:
    name = _text(claims.get("preferred_username") or claims.get("email") or claims["sub"])
    return Person(
        key=hashlib.sha256(f"{claims['iss']} {claims['sub']}".encode()).hexdigest()[:32],
        name=name,
        first_name=_text(claims.get("given_name") or claims.get("name") or name),
        last_name=_text(claims.get("family_name") or "") if claims.get("given_name") else "",
        groups=_groups(claims, groups_claim),
    )


def says_enough(claims: Claims, groups_claim: str) -> bool:
    return bool(_groups(claims, groups_claim) and (claims.get("preferred_username") or claims.get("email")))


def _groups(claims: Claims, claim: str) -> list[str]:
    if claim == "email" and claims.get("email_verified") not in (True, "true"):
        return []  # Anyone could have typed it in.
    found: Any = claims
    for part in [claim] if claim in claims else claim.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    return [group for group in (found if isinstance(found, list | dict) else [found]) if isinstance(group, str)]


def _text(value: object) -> str:
    """As it fits into Airflow's table, and on one line of a terminal."""
    return "".join(filter(str.isprintable, str(value)))[:200]
