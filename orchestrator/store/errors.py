"""What an error of the database means, and what would help."""

from sqlalchemy.exc import DBAPIError, IntegrityError, ProgrammingError

_OTHER_TABLES = (
    "Its tables are not those that this release makes, as after an edit by hand or an unreleased htco. "
    "Restore it from a backup, or set HTCO_HOME or database_url to a new place."
)
_NO_LOCKS = (
    "Its file system gives no locks, as Lustre without the flock option. Set HTCO_HOME to one that does."
)
_NO_ROOM = "Check its disk space and quota."
_NO_ACCESS = "Check that you may write to it and to its folder. On AFS, renew your token."
_DAMAGED = "It is damaged. Run `htco stop`, and restore it from a backup."
# By the start of SQLite's name for the error, or of PostgreSQL's code. The first that fits counts.
_REMEDIES = {
    (
        "SQLITE_IOERR_LOCK",
        "SQLITE_IOERR_RDLOCK",
        "SQLITE_IOERR_UNLOCK",
        "SQLITE_IOERR_CHECKRESERVED",
    ): _NO_LOCKS,
    (
        "SQLITE_BUSY",
    ): "Another process holds it, perhaps a stopped one. `htco doctor` checks that locks work.",
    ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC", "53100"): _NO_ROOM,
    ("SQLITE_READONLY", "SQLITE_PERM"): _NO_ACCESS,
    ("SQLITE_CANTOPEN",): f"{_NO_ACCESS} A full quota of files has this effect too.",
    ("SQLITE_CORRUPT", "SQLITE_NOTADB"): _DAMAGED,
    ("SQLITE_IOERR",): "Its file system has failed. Check that it is mounted and well.",
    ("42703", "42P01"): _OTHER_TABLES,
    ("42501",): "Let this user own the tables.",
    ("55P03",): "Another service holds it, perhaps a stopped one.",
}


def remedy(error: DBAPIError) -> str | None:
    """Return None for an error that is a bug of ours, and no outage."""
    name = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None) or ""
    if known := next((text for starts, text in _REMEDIES.items() if name.startswith(starts)), None):
        return known
    if any(words in str(error.orig) for words in ("no such column", "no such table", "has no column named")):
        return _OTHER_TABLES
    if isinstance(error, IntegrityError | ProgrammingError) or name.startswith("SQLITE"):
        return None
    return "Check database_url, and that the server is up."
