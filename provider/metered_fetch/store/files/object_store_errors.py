"""Tells an object store's outage, which is waited out, from its refusal, which is reported at once."""

from __future__ import annotations

from metered_fetch.errors import SetupError

_BUSY_STATUSES = (408, 409, 429)
# S3 answers 400 to an upload that was damaged or slow on its way.
_UPLOAD_FAULTS = ("RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch")


def may_pass(error: Exception) -> bool:
    # Each store's library has errors of its own for an outage, so name the permanent ones instead.
    status, code = _answer(error)
    if 300 <= status < 500:
        return status in _BUSY_STATUSES or code in _UPLOAD_FAULTS
    permanent = FileNotFoundError | PermissionError | ValueError | TypeError | NotImplementedError
    return not (
        isinstance(error, permanent)
        or _is_about_credentials(error)
        or type(error).__name__ == "ParamValidationError"
    )


def refusal(error: Exception, where: str) -> SetupError | None:
    """Explain an error that will not pass. Return None if it only says that one file is not there."""
    if _answer(error)[1] == "NoSuchBucket":
        return SetupError(f"The bucket of {where} does not exist. Create it, or correct the path.")
    if isinstance(error, FileNotFoundError):
        return None
    cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
    if isinstance(error, PermissionError) or _answer(error)[0] in (401, 403) or _is_about_credentials(error):
        return SetupError(
            f"The object store denies access to {where} ({cause}). Check the credentials of its connection, or "
            "the machine's own if none is named, and that they may list, read, write and delete there."
        )
    return SetupError(
        f"{where} cannot be used ({cause}). Check the path, and its connection's credentials, endpoint and region."
    )


def _is_about_credentials(error: Exception) -> bool:
    # Fetching them from an identity service can fail for a moment.
    name = type(error).__name__
    return "Credential" in name and name != "CredentialRetrievalError"


def _answer(error: Exception) -> tuple[int, str]:
    """Return the store's status and error code. s3fs keeps them only on the error's cause."""
    if type(error) is OSError and str(error).startswith("Forbidden: "):
        return 403, ""  # All that gcsfs makes of it.
    # gcsfs and Azure's client state the status on the error itself.
    if isinstance(status := getattr(error, "code", None) or getattr(error, "status_code", None), int):
        return status, ""
    for each in (error, error.__cause__):
        if isinstance(response := getattr(each, "response", None), dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            return status, response.get("Error", {}).get("Code", "")
    return 0, ""
