"""The two steps of a login at the provider. Nothing of it is kept in between, and nothing is asked of it at a start."""

import os
from typing import Any

from authlib.integrations.flask_client import OAuth
from flask import current_app
from werkzeug import Response

from stackkit import settings
from stackops.web.sign_on.people import Person, person_in, says_enough


def send_there(come_back_to: str) -> Response:
    return _client().authorize_redirect(come_back_to)


def who_came_back() -> Person:
    client, groups_claim = _client(), settings.get("OIDC_GROUPS_CLAIM")
    token = client.authorize_access_token()
    if not (claims := token.get("id_token") and token.get("userinfo")):
        raise settings.SettingError("The provider sent no ID token. Allow this client the scope openid there.")
    if not says_enough(claims, groups_claim) and "userinfo_endpoint" in client.server_metadata:
        claims = {**client.userinfo(token=token), **claims}
    return person_in(claims, groups_claim)


def _client() -> Any:
    if mistakes := settings.mistakes(os.environ):  # With plain Compose, nothing has checked them yet.
        raise settings.SettingError(" ".join(f"{what} {fix}" for what, fix in mistakes))
    ca_file = settings.get("OIDC_CA_FILE")
    trust = {"verify": ca_file, "trust_env": False} if ca_file else {}  # Else REQUESTS_CA_BUNDLE would win.
    return OAuth(current_app).register(
        "provider",
        client_id=settings.get("OIDC_CLIENT_ID"),
        client_secret=settings.get("OIDC_CLIENT_SECRET"),
        server_metadata_url=f"{settings.get('OIDC_ISSUER').rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *settings.get("OIDC_SCOPES").split(",")])),
            "code_challenge_method": "S256",
            "default_timeout": 10,
            **trust,
        },
    )
