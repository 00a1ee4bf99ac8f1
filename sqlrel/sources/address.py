"""Says where a SQLite file or a database server is, without ever showing a password."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from sqlrel.errors import SqlrelError

_DIALECTS = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql", "sqlite": "sqlite"}
_SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db3")
_SQLITE_HEADER = b"SQLite format 3\0"

# A driver's name after the scheme, as in SQLAlchemy's postgresql+psycopg2, is accepted and ignored.
_SCHEME = re.compile(r"\s*(?P<scheme>[a-z]\w*)(?:\+\w+)?://(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_SERVER = re.compile(
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?"
    r"(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>[\w.%-]*))(?::(?P<port>[0-9]{1,5}))?"
    r"(?:/(?P<database>[^/?@]*))?"
    r"(?:\?(?P<options>\w+=[^&@]*(?:&\w+=[^&@]*)*))?"
)
_LIKE_CREDENTIALS = re.compile(r"://|:.*@|(password|pwd)\s*=", re.IGNORECASE | re.DOTALL)
_URL_FORM = "postgresql://user:password@host:port/database or mysql://user:password@host:port/database"


@dataclass(frozen=True)
class Address:
    dialect: str
    database: str  # for SQLite, the file's path
    host: str = ""
    port: int | None = None
    user: str = ""
    password: str = field(default="", repr=False)
    options: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        if self.dialect == "sqlite":
            return self.database
        user, port = f"{self.user}@" if self.user else "", f":{self.port}" if self.port else ""
        return f"{self.dialect}://{user}{self.host}{port}/{self.database}"

    def scrub(self, message: str) -> str:
        """A driver's message without the secrets that it might repeat."""
        for secret in (self.password, *(value for name, value in self.options.items() if "password" in name.lower())):
            if secret:
                message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
        return message


def find_address(source: object) -> Address | None:
    """The address of a database URL or a SQLite file. None for any other source."""
    if not isinstance(source, str | os.PathLike):
        return None
    text = os.fsdecode(source)
    if url := _SCHEME.fullmatch(text):
        return _from_url(url["scheme"].lower(), url["rest"].strip())
    if not os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111 (pathlib's errors would quote the text)
        if _LIKE_CREDENTIALS.search(text):
            raise SqlrelError(f"The source is neither a file nor a URL of the form {_URL_FORM}.")
        return None
    path = Path(text).expanduser()
    return Address("sqlite", str(path.absolute())) if _is_sqlite_file(path) else None


def _is_sqlite_file(path: Path) -> bool:
    # The suffix goes first because closing a file drops the locks that this process holds on it.
    if not path.is_file() or path.suffix.lower() == ".duckdb":
        return False
    if path.suffix.lower() in _SQLITE_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    except OSError as error:
        raise SqlrelError(f"Cannot read {path}: {error.strerror}.") from None


def _from_url(scheme: str, rest: str) -> Address:
    if scheme not in _DIALECTS:
        raise SqlrelError(f"sqlrel cannot read {scheme}:// URLs. Give a path, or a URL of the form {_URL_FORM}.")
    if scheme == "sqlite":
        if not rest.startswith("/"):
            raise SqlrelError("A SQLite URL has the form sqlite:///file.db. The file's plain path works too.")
        return Address("sqlite", str(Path(rest[1:]).expanduser().absolute()))
    match = _SERVER.fullmatch(rest)
    if match is None or int(match["port"] or 0) > 65535:
        # No part is quoted: in a URL that does not parse, any part may be the password.
        raise SqlrelError(
            f"The URL does not have the form {_URL_FORM}. "
            "In a password or an option, write / as %2F, ? as %3F, @ as %40, & as %26 and % as %25."
        )
    parts = {name: unquote(value or "") for name, value in match.groupdict().items()}
    pairs = (option.partition("=") for option in match["options"].split("&")) if match["options"] else ()
    options = {name: unquote(value) for name, _, value in pairs}
    password = options.pop("password", parts["password"])
    port = int(parts["port"]) if parts["port"] else None
    host = parts["ipv6"] or parts["host"]
    return Address(_DIALECTS[scheme], parts["database"], host, port, parts["user"], password, options)
