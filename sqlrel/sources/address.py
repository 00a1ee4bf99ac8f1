"""Says where a SQLite file or a database server is, without ever showing a password."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from sqlrel.errors import SqlrelError
from sqlrel.files.locks import first_bytes

_DIALECTS = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql", "sqlite": "sqlite"}
_SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db3")
_SQLITE_HEADER = b"SQLite format 3\0"

# A driver's name after the scheme, as in SQLAlchemy's postgresql+psycopg2, is accepted and ignored.
_SCHEME = re.compile(r"\s*(?P<scheme>[a-z]\w*)(?:\+\w+)?://(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_SERVER = re.compile(
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?"
    r"(?P<hosts>[^/?@]*)"
    r"(?:/(?P<database>[^/?@]*))?"
    r"(?:\?(?P<options>[\w-]+=[^&@]*(?:&[\w-]+=[^&@]*)*))?"
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<name>[\w.%-]*))(?::(?P<port>[0-9]{1,5}))?")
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
    standbys: tuple[tuple[str, int | None], ...] = ()  # further hosts and ports, which libpq tries in turn

    @property
    def servers(self) -> tuple[tuple[str, int | None], ...]:
        return ((self.host, self.port), *self.standbys)

    def __str__(self) -> str:
        if self.dialect == "sqlite":
            return self.database
        user = f"{self.user}@" if self.user else ""
        servers = ",".join(f"{host}:{port}" if port else host for host, port in self.servers)
        return f"{self.dialect}://{user}{servers}/{self.database}"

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
    if not path.is_file() or path.suffix.lower() == ".duckdb":
        return False
    if path.suffix.lower() in _SQLITE_SUFFIXES:
        return True
    try:
        return first_bytes(path, len(_SQLITE_HEADER)) == _SQLITE_HEADER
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
    servers = _servers(match["hosts"]) if match else []
    if not match or not servers:
        # No part is quoted: in a URL that does not parse, any part may be the password.
        raise SqlrelError(
            f"The URL does not have the form {_URL_FORM}. "
            "In a password or an option, write / as %2F, ? as %3F, @ as %40, & as %26 and % as %25."
        )
    parts = {name: unquote(value or "") for name, value in match.groupdict().items()}
    pairs = (option.partition("=") for option in match["options"].split("&")) if match["options"] else ()
    options = {name: unquote(value) for name, _, value in pairs}
    password = options.pop("password", parts["password"])
    (host, port), *standbys = servers
    if standbys and _DIALECTS[scheme] == "mysql":
        raise SqlrelError("A MySQL URL takes one host.")
    return Address(_DIALECTS[scheme], parts["database"], host, port, parts["user"], password, options, tuple(standbys))


def _servers(hosts: str) -> list[tuple[str, int | None]]:
    """The host and port of each entry between commas; none if any is malformed."""
    servers = []
    for match in map(_HOST.fullmatch, hosts.split(",")):
        if not match or int(match["port"] or 0) > 65535:
            return []
        servers.append((unquote(match["ipv6"] or match["name"]), int(match["port"]) if match["port"] else None))
    return servers
