"""Airflow's login page, with a button that leads to the provider."""

import logging
from pathlib import Path
from typing import Any

from airflow.configuration import conf
from airflow.providers.fab.auth_manager.security_manager.override import FabAirflowSecurityManagerOverride
from airflow.providers.fab.auth_manager.views.auth_login import CustomAuthDBView
from authlib.common.errors import AuthlibBaseError
from flask import abort, flash, g, redirect, request, session, url_for
from flask_appbuilder import expose
from flask_appbuilder.security.decorators import no_cache
from werkzeug import Response

from stackkit import settings
from stackops.airflow_compat import accounts, logins
from stackops.errors import Problem
from stackops.web.sign_on import provider

log = logging.getLogger(__name__)

CALLBACK = "/sso/callback"
FAILURES = (AuthlibBaseError, OSError, settings.SettingError, Problem)  # The errors of `requests` are OSErrors.


class LoginView(CustomAuthDBView):
    template_folder = str(Path(__file__).with_name("templates"))
    login_template = "sign_on.html"

    @expose("/login/", methods=["GET", "POST"])
    def login(self) -> Response:
        # Only once, so that the form can be reached if the provider never sends them back.
        if request.method == "GET" and not g.user.is_authenticated and session.pop("came_from_provider", None):
            return redirect(url_for(".sign_on", next=request.args.get("next")))  # Their time is up.
        return super().login()

    @expose("/sso")
    @no_cache
    def sign_on(self) -> Response:
        session["after_sign_on"] = request.args.get("next")
        try:
            return provider.send_there(f"{conf.get_mandatory_value('api', 'base_url').rstrip('/')}/auth{CALLBACK}")
        except FAILURES as error:
            return self._failed(error)

    @expose(CALLBACK)
    @no_cache
    def callback(self) -> Response:
        try:
            person = provider.who_came_back()
            if not (roles := person.roles(settings.get("OIDC_ROLES"))):
                accounts.forget_person(person.key)
                log.warning("Refused %r, none of whose groups is in OIDC_ROLES: %r", person.name, person.groups)
                return self._to_form(f"{person.name} is in no group that may use this Airflow.")
            user_id = accounts.save_person(person.key, person.name, person.first_name, person.last_name, roles)
        except FAILURES as error:
            return self._failed(error)
        if not (answer := logins.log_in(user_id, then=session.get("after_sign_on"))):
            return self._to_form(f"An admin has deactivated the account of {person.name}.")
        session["came_from_provider"] = True
        return answer

    def _failed(self, error: Exception) -> Response:
        log.error("Single sign-on failed: %r", f"{type(error).__name__}: {error}")
        return self._to_form("Single sign-on failed. Try again. The cause is in the log of airflow-apiserver.")

    def _to_form(self, message: str) -> Response:
        session.pop("came_from_provider", None)
        flash(message, "warning")
        return redirect(self.appbuilder.get_url_for_login_with(session.pop("after_sign_on", None)))


class SignOnSecurityManager(FabAirflowSecurityManagerOverride):
    """The provider's people have no password here: it would go on working after they have left their group."""

    authdbview = LoginView

    def reset_password(self, userid: int, password: str) -> bool:
        if accounts.is_from_provider(self.get_user_by_id(userid)):
            abort(403, "This account logs in by single sign-on, and has no password here.")
        return super().reset_password(userid, password)

    def auth_user_db(self, username: str, password: str, rotate_session_id: bool = True) -> Any:
        user = super().auth_user_db(username, password, rotate_session_id)
        return None if accounts.is_from_provider(user) else user
