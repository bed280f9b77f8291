"""Who a provider's claims describe, and which settings for addresses and sign-on are taken."""

import re

import pytest

from stackctl import dotenv
from stackkit import settings
from stackops.web.sign_on.people import person_in, says_enough
from support.isolation import ROOT

ADA = {"iss": "https://login.example.com", "sub": "17", "preferred_username": "ada"}
ROLES = {"team": "Admin", "ada@example.com": "Op"}


@pytest.mark.parametrize(
    "claim, claims, roles",
    [
        ("groups", {"groups": ["team", "other", 3, {}]}, {"Admin"}),
        ("groups", {"groups": "team"}, {"Admin"}),
        ("groups", {"groups": {"team": {"id": 1}}}, {"Admin"}),
        ("groups", {"groups": ["Team", "Admin", "team2"]}, set()),
        ("groups", {"groups": None}, set()),
        ("groups", {"roles": ["team"]}, set()),
        ("realm_access.roles", {"realm_access": {"roles": ["team"]}}, {"Admin"}),
        ("realm_access.roles", {"realm_access": ["team"]}, set()),
        ("https://example.com/groups", {"https://example.com/groups": ["team"]}, {"Admin"}),
        ("email", {"email": "ada@example.com", "email_verified": True}, {"Op"}),
        ("email", {"email": "ada@example.com", "email_verified": "false"}, set()),
        ("email", {"email": "ada@example.com"}, set()),
    ],
)
def test_roles_come_from_the_named_claim(claim, claims, roles):
    assert person_in(ADA | claims, claim).roles(ROLES) == roles


def test_a_person_is_their_subject_at_their_provider():
    def key(**claims):
        return person_in(ADA | claims, "groups").key

    assert key() == key(preferred_username="grace", email="grace@example.com")
    assert len({key(), key(sub="18"), key(iss="https://other.example.com")}) == 3


def test_a_name_fits_on_one_line_and_into_the_table():
    assert person_in(ADA | {"preferred_username": "a\n\0\x1b" + "é" * 600}, "groups").name == "a" + "é" * 199


def test_the_provider_is_asked_for_more_only_if_its_token_lacks_groups_or_a_name():
    assert says_enough(ADA | {"groups": ["team"]}, "groups")
    assert not says_enough(ADA, "groups")
    assert not says_enough({"sub": "17", "groups": ["team"]}, "groups")


def test_the_manuals_examples_are_taken(tmp_path):
    examples = re.findall(r"```sh\n([A-Z].*?)```", (ROOT / "docs/access.md").read_text(), re.DOTALL)
    assert len(examples) == 3
    for example in examples:
        (tmp_path / ".env").write_text(example)
        values, malformed = dotenv.read(tmp_path / ".env")
        assert (malformed, values.keys() - settings.ALL.keys(), settings.mistakes(values)) == ([], set(), [])


@pytest.mark.parametrize("rest", ["", "/", ":8443/airflow/", "/team/air-flow_2.0", "/apis", "/a/api"])
def test_an_address_may_have_a_path(rest):
    assert settings.mistakes({"AIRFLOW_URL": f"https://example.com{rest}"}) == []


@pytest.mark.parametrize(
    "name, value",
    [
        *(("AIRFLOW_URL", f"https://example.com{rest}") for rest in ("/execution", "/api/x", "/a?b", "/a#b", "//a")),
        *(("AIRFLOW_URL", f"https://example.com{rest}") for rest in ("/a/../b", "/a%20b", "/{a}", "/é")),
        *(("OIDC_ROLES", roles) for roles in ("team=Admin", "{}", '{"team": ["Admin"]}', '{"team": ""}')),
        ("OIDC_ISSUER", "https://login.example.com"),
        ("OIDC_CLIENT_ID", "airflow"),
        ("TLS_ACME_EMAIL", "ops@example.com"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(name, value):
    [(what, _)] = settings.mistakes({name: value})
    assert what.startswith(name)
