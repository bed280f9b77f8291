"""An OpenID Connect provider that is not ours, oidc-provider-mock, and a person who logs in with it."""

import contextlib
import json
import secrets
import ssl

import httpx

from support.containers import container, docker, image
from support.deployment import free_port
from support.isolation import IMAGE_PREFIX
from support.waiting import wait_until

BUTTON = "Log in with single sign-on"
ROLES = {"data-team": "Admin", "analysts": "Viewer", "engineers": "User", "mistyped": "admin"}
# It does not work with the Authlib that Airflow has here, so it gets an image of its own.
DOCKERFILE = """
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv
RUN python3 -m venv /venv && /venv/bin/pip install --cert /etc/ssl/certs/ca-certificates.crt \\
        oidc-provider-mock==0.4.8 authlib==1.8.0
ENV AUTHLIB_INSECURE_TRANSPORT=1
"""
SERVE = """
import sys, oidc_provider_mock
provider = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)

@provider.after_request
def without_its_stylesheet_from_the_internet(response):
    response.headers["Content-Security-Policy"] = "default-src 'self'"
    return response

provider.run("0.0.0.0", int(sys.argv[1]), debug=False, ssl_context=tuple(sys.argv[2:]) or None)
"""


def answers(client, url):
    with contextlib.suppress(httpx.TransportError):
        return client.get(url).is_success


class Provider:
    """`issuer` is its address for Airflow and the browser, and `client` reaches it from the tests."""

    def __init__(self, issuer, client, server):
        self.issuer, self.client, self.server = issuer, client, server
        wait_until(lambda: answers(client, "/.well-known/openid-configuration"), "the provider", 180)

    def settings_for(self, airflow_url):
        request = {"redirect_uris": [f"{airflow_url}/auth/sso/callback"]}
        registered = self.client.post("/oauth2/clients", json=request).raise_for_status().json()
        return {
            "OIDC_ISSUER": self.issuer,
            "OIDC_CLIENT_ID": registered["client_id"],
            "OIDC_CLIENT_SECRET": registered["client_secret"],
            "OIDC_ROLES": json.dumps(ROLES),
        }

    def stop(self):
        docker("kill", self.server.id)

    def person(self, *groups, sub=None, **claims):
        """Makes or changes someone, and returns their subject, which is also their name unless another is given."""
        sub = sub or f"person-{secrets.token_hex(4)}"
        claims = {"preferred_username": sub, "groups": groups} | claims
        self.client.put(f"/users/{sub}", json=claims).raise_for_status()
        return sub


@contextlib.contextmanager
def running_provider(network=None, certificate=()):
    """In a stack's network, or for this machine. `certificate` is the paths of one for localhost, and of its key."""
    tag, port = f"{IMAGE_PREFIX}-provider", free_port()
    docker("build", f"--tag={tag}", "-", input=f"FROM {image('base')}{DOCKERFILE}")
    # Docker gives containers this name for it, and to Chromium every name under localhost is this machine.
    name = "provider.localhost" if network else "localhost"
    options = [f"--network={network}", f"--network-alias={name}"] if network else []
    scheme, trust = ("https", ssl.create_default_context(cafile=certificate[0])) if certificate else ("http", True)
    with (
        container(
            tag,
            *("/venv/bin/python", "-c", SERVE, port, *certificate),
            volumes={path: f"{path}:ro" for path in certificate},
            options=[f"--publish=127.0.0.1:{port}:{port}", *options],
        ) as server,
        httpx.Client(base_url=f"{scheme}://localhost:{port}", verify=trust, trust_env=False, timeout=60) as client,
    ):
        yield Provider(f"{scheme}://{name}:{port}", client, server)


def sign_on(page, sub, at="auth/login/"):
    page.goto(at)
    page.get_by_role("link", name=BUTTON).click()
    at_provider(page, sub)


def at_provider(page, sub):
    page.get_by_placeholder("Subject").fill(sub)
    page.get_by_role("button", name="Authorize", exact=True).click()


def use_form(page, username, password):
    page.locator("#username").fill(username)
    page.locator("#password").fill(password)
    page.locator("#password").press("Enter")
