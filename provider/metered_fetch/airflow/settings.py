"""Airflow's configuration, read without the two seconds that importing Airflow takes."""

from __future__ import annotations

import configparser
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from metered_fetch.airflow.provider_info import OPTIONS, SECTION
from metered_fetch.errors import SetupError

_is_guest = False


def airflow_home() -> Path:
    return Path(_expanded(os.environ.get("AIRFLOW_HOME", "~/airflow"))).absolute()


def airflow_is_loaded() -> bool:
    return "airflow" in sys.modules


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    # As `python -W ignore` would. Without it, importing Airflow switches its own warnings back on.
    sys.warnoptions.append("ignore")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        sys.warnoptions.pop()


@contextmanager
def using_airflow() -> Iterator[None]:
    """Surround imports of and calls into Airflow, so that in the command it neither prints nor takes logging over."""
    global _is_guest
    _is_guest = _is_guest or not airflow_is_loaded()
    if not _is_guest:
        yield
        return
    root = logging.getLogger()
    handlers, level, disabled = root.handlers[:], root.level, root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(sys.stderr), ignoring_warnings():
            yield
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)
        logging.disable(disabled)


def setting(name: str) -> str:
    """Return an option of `[metered_fetch]`, which is empty if it has no fixed default and is not set."""
    return airflow_setting(SECTION, name) or OPTIONS[name][0]


def seconds(name: str) -> float:
    # Here, as it brings pydantic, which `--help` can do without.
    from metered_fetch.job.values import parse_duration

    try:
        return parse_duration(setting(name))
    except ValueError as error:
        raise SetupError(f"[{SECTION}] {name}: {error}.") from None


def pool_size() -> int:
    text = setting("pool_size")
    if not text.isdecimal() or not int(text):
        raise SetupError(f"[{SECTION}] pool_size is {text!r}. Give a whole number from 1 up.")
    return int(text)


def airflow_setting(section: str, name: str) -> str:
    variable = f"AIRFLOW__{section}__{name}".upper()
    if variable in os.environ:
        return _expanded(os.environ[variable]).strip()
    if not airflow_is_loaded():
        stated = _config_file(section, name)
        if not any(
            f"{variable}_{way.upper()}" in os.environ or f"{name}_{way}" in stated
            for way in ("cmd", "secret")
        ):
            return _expanded(stated.get(name, "")).strip()
    with using_airflow():
        from metered_fetch.airflow.sdk import conf
        from metered_fetch.airflow.version_compat import AIRFLOW_VERSION

        if section == SECTION and name == "state_url" and AIRFLOW_VERSION < (3, 2):
            from airflow.providers_manager import ProvidersManager

            # Until it has read this provider's options, Airflow does not look for their _cmd and _secret forms.
            ProvidersManager().initialize_providers_configuration()  # type: ignore[no-untyped-call]
        return str(conf.get(section, name, fallback="") or "").strip()


def _config_file(section: str, prefix: str) -> dict[str, str]:
    path = _expanded(os.environ.get("AIRFLOW_CONFIG", str(airflow_home() / "airflow.cfg")))
    parser = configparser.ConfigParser()
    try:
        parser.read(path, encoding="utf-8")
        names = parser.options(section) if parser.has_section(section) else []
        return {name: parser.get(section, name) for name in names if name.startswith(prefix)}
    except (configparser.Error, UnicodeError) as error:
        # The error's own text quotes the line, which may hold a password.
        raise SetupError(f"{path} cannot be read ({type(error).__name__}). Correct it.") from None


def _expanded(text: str) -> str:
    return os.path.expanduser(os.path.expandvars(text))
