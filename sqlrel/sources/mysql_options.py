"""Turns the options of a MySQL URL into PyMySQL's arguments.

TLS is set up here. Left to itself, PyMySQL takes an authority and then accepts any certificate.
"""

import configparser
import ssl
from collections.abc import Callable, Mapping
from enum import IntEnum
from importlib import import_module
from pathlib import Path
from typing import Any

from sqlrel.errors import SqlrelError, suggest


class _Mode(IntEnum):
    """MySQL's `ssl-mode`. Each asks for more than the one before."""

    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


def _is_true(text: str) -> bool:
    return {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}[text.lower()]


def _seconds(text: str) -> int:
    if not 0 < int(text) <= 365 * 86_400:
        raise ValueError(text)
    return int(text)


def _mode(text: str) -> _Mode:
    return _Mode[text.upper().replace("-", "_")]


def _path(text: str) -> str:
    path = Path(text).expanduser()
    path.stat()
    return str(path)


_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("unix_socket", "read_default_file", "ssl_key_password", "ssl_cipher"), str),
    **dict.fromkeys(("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key"), _path),
    **dict.fromkeys(("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"), _is_true),
    **dict.fromkeys(("connect_timeout", "read_timeout"), _seconds),
    "ssl_mode": _mode,
    "charset": lambda _: "utf8mb4",  # any other would turn some letters into question marks
}
_WANTED: dict[object, str] = {
    _is_true: "true or false",
    _seconds: "a whole number of seconds, from 1 to a year",
    _mode: f"one of {', '.join(_Mode.__members__)}",
    _path: "a path that exists",
}
_ALIASES = {"sslmode": "ssl_mode", "ssl_password": "ssl_key_password", "ssl_verify_server_cert": "ssl_verify_identity"}


def mysql_arguments(options: Mapping[str, str]) -> dict[str, Any]:
    given = _read(options, "The URL's option")
    if "read_default_file" in given:
        in_file = _tls_in_file(given["read_default_file"])
        if _mode_meant(in_file) is _Mode.DISABLED and any(name.startswith("ssl_") for name in given):
            in_file = {}  # the file must not turn off what the URL asks for
        given = in_file | given
    others = {name: value for name, value in given.items() if not name.startswith("ssl_")}
    mode = _mode_meant(given)
    if mode <= _Mode.PREFERRED:
        return {**others, "ssl_disabled": mode is _Mode.DISABLED}
    return {**others, "ssl": _context(given, mode)}


def _name(spelling: str) -> str:
    name = spelling.lower().replace("-", "_")
    return _ALIASES.get(name, name)


def _read(options: Mapping[str, str], where: str) -> dict[str, Any]:
    values = {}
    for spelling, text in options.items():
        if (name := _name(spelling)) not in _READERS:
            raise SqlrelError(f"A MySQL URL has no option {spelling!r}; {suggest(name, _READERS)}")
        try:
            values[name] = _READERS[name](text)
        except (KeyError, ValueError, OSError, RuntimeError):
            raise SqlrelError(f"{where} {spelling} must be {_WANTED[_READERS[name]]}.") from None
    return values


def _tls_in_file(path: str) -> dict[str, Any]:
    parser = import_module("pymysql.optionfile").Parser()
    try:
        parser.read(Path(path).expanduser())
    except configparser.Error:  # its message quotes a line, which may be the password's
        raise SqlrelError(f"Cannot read the option file {path}. Give each option once, under [client].") from None
    names = parser.options("client") if parser.has_section("client") else []
    names = [name for name in names if name.startswith("ssl") and _name(name) in _READERS]
    switches = {name for name, text in parser.items("client") if text is None} if names else ()
    tls = {name: "true" if name in switches else parser.get("client", name) for name in names}
    found = _read({name: text for name, text in tls.items() if text}, f"In {path}, the option")
    # With an authority from this file, PyMySQL has always checked the host's name too.
    return {"ssl_mode": _Mode.VERIFY_IDENTITY} | found if found.keys() & {"ssl_ca", "ssl_capath"} else found


def _mode_meant(given: Mapping[str, Any]) -> _Mode:
    """The strictest that any option asks for, unless TLS is turned off."""
    mode = given.get("ssl_mode", _Mode.PREFERRED)
    if mode is _Mode.DISABLED or given.get("ssl_disabled"):
        return _Mode.DISABLED
    has_authority = "ssl_ca" in given or "ssl_capath" in given
    asked = {
        _Mode.REQUIRED: has_authority or given.keys() & {"ssl_cert", "ssl_key", "ssl_cipher"},
        _Mode.VERIFY_CA: given.get("ssl_verify_cert", has_authority),
        _Mode.VERIFY_IDENTITY: given.get("ssl_verify_identity"),
    }
    return max([mode, *(each for each, is_asked in asked.items() if is_asked)])


def _context(given: Mapping[str, Any], mode: _Mode) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=given.get("ssl_ca"), capath=given.get("ssl_capath"))
        if "ssl_cert" in given:
            context.load_cert_chain(given["ssl_cert"], given.get("ssl_key"), given.get("ssl_key_password"))
        if "ssl_cipher" in given:
            context.set_ciphers(given["ssl_cipher"])
    except OSError as error:
        raise SqlrelError(
            f"Cannot set up TLS: {error.strerror or error}. ssl_ca, ssl_cert and ssl_key must be PEM files."
        ) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which the certificates that MySQL makes for itself fail
    context.check_hostname = mode is _Mode.VERIFY_IDENTITY
    context.verify_mode = ssl.CERT_REQUIRED if mode >= _Mode.VERIFY_CA else ssl.CERT_NONE
    return context
