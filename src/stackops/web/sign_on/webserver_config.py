"""Airflow runs this file in place of the deployment's own webserver_config.py, if single sign-on is on."""

import os

from flask import current_app
from flask_appbuilder.const import AUTH_DB

from stackops.web.sign_on import OWN_CONFIG
from stackops.web.sign_on.views import SignOnSecurityManager

current_app.config.from_pyfile(os.environ[OWN_CONFIG], silent=True)

AUTH_TYPE = AUTH_DB  # With any other, no password is accepted: neither the admin's nor the command line's.
SECURITY_MANAGER_CLASS = SignOnSecurityManager
SESSION_REFRESH_EACH_REQUEST = False  # Else a slow request for an icon overwrites a login that has just begun.
# So that the provider's people are logged out when it is replaced or switched off.
SECRET_KEY = f"{current_app.config['SECRET_KEY']} {os.environ['OIDC_ISSUER']}"
