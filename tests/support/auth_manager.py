"""Airflow 3's simple auth manager knows only roles. This one lets `outsider` read one DAG and no other."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class OneDagForOutsiders(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        if user.username == "outsider" and details and details.id not in (None, "public"):
            return False
        return super().is_authorized_dag(
            method=method, user=user, access_entity=access_entity, details=details
        )

    def is_authorized_connection(self, *, method, user, details=None):
        return user.username != "outsider" and super().is_authorized_connection(
            method=method, user=user, details=details
        )
