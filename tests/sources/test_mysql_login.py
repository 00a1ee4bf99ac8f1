"""Logging in to Oracle's MySQL: which certificates are trusted, and passwords without TLS."""

import ipaddress
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from sqlrel import SqlrelError
from sqlrel.sources.address import find_address
from sqlrel.sources.drivers import open_connection
from tests.servers import on_mysql

pytestmark = on_mysql


def is_encrypted(url):
    with open_connection(find_address(url)) as connection, connection.cursor() as cursor:
        cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
        return bool(cursor.fetchone()[1])


@pytest.fixture(scope="module")
def files(mysql_server, tmp_path_factory):
    """`own` signed the server's certificate, which names no host. `other` is a self-signed one for 127.0.0.1."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=other")
    day, now = timedelta(days=1), datetime.now(UTC)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(hosts, False)
    folder, pem = tmp_path_factory.mktemp("certificates"), serialization.Encoding.PEM
    (folder / "other.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    own = mysql_server.folder / "ca.pem"
    (folder / "own.cnf").write_text(f"[client]\nssl-ca = {own}\nssl-mode = VERIFY_CA\n")
    (folder / "other.cnf").write_text(f"[client]\nssl_ca = {folder / 'other.pem'}\n")
    (folder / "strict.cnf").write_text("[client]\nssl-mode = VERIFY_IDENTITY\n")
    (folder / "switch.cnf").write_text("[client]\nssl-verify-server-cert\n")
    (folder / "off.cnf").write_text("[client]\nssl-mode = DISABLED\n")
    (folder / "broken.cnf").write_text("password = s3cr3t\n")
    return {"own": own, "other": folder / "other.pem", "folder": folder, "data": mysql_server.folder}


@contextmanager
def with_tls(server, **settings):
    before = {name: server.run(f"SELECT @@{name}")[0][0] for name in settings}

    def reload(values):
        changes = ", ".join(f"{name} = '{value}'" for name, value in values.items())
        server.run(f"SET GLOBAL {changes}", "ALTER INSTANCE RELOAD TLS NO ROLLBACK ON ERROR")

    reload(settings)
    try:
        yield
    finally:
        reload(before)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("ssl-mode=DISABLED", False),
        ("ssl_disabled=true&ssl_ca={other}", False),
        ("ssl-mode=PREFERRED", True),
        ("sslMode=required", True),
        ("ssl_ca={own}", True),
        ("ssl-mode=VERIFY_CA&ssl-ca={own}", True),
        ("ssl_ca={other}&ssl_verify_cert=false", True),
        ("read_default_file={folder}/own.cnf", True),
    ],
)
def test_options_that_connect(mysql_server, files, options, expected):
    assert is_encrypted(f"{mysql_server.url}?{options.format(**files)}") is expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ssl_ca={other}", "certificate verify failed.*authority"),
        ("ssl_ca={other}&ssl-mode=REQUIRED", "certificate verify failed"),
        ("ssl-mode=VERIFY_CA", "certificate verify failed"),
        ("ssl_ca={own}&ssl-mode=VERIFY_IDENTITY", "mismatch.*VERIFY_CA"),
        ("ssl_ca={own}&ssl_verify_identity=true", "mismatch"),
        ("read_default_file={folder}/other.cnf&ssl_cert={other}&ssl_key={folder}/key.pem", "certificate verify failed"),
        ("read_default_file={folder}/strict.cnf", "certificate verify failed"),
        ("read_default_file={folder}/switch.cnf", "certificate verify failed"),
        ("read_default_file={folder}/off.cnf&ssl_ca={other}", "certificate verify failed"),
        ("read_default_file={folder}/broken.cnf", r"Cannot read the option file \S+ Give each option once"),
        ("ssl_ca={folder}/missing.pem", "ssl_ca must be a path that exists"),
        ("ssl_ca={folder}/own.cnf", "must be PEM files"),
        ("ssl-mode=always", "ssl-mode must be one of DISABLED, PREFERRED"),
        ("connect_timeout=0", "whole number of seconds"),
    ],
)
def test_options_that_are_refused(mysql_server, files, options, message):
    with pytest.raises(SqlrelError, match=message):
        is_encrypted(f"{mysql_server.url}?{options.format(**files)}")


def test_a_certificate_that_names_the_host(mysql_server, files):
    with with_tls(mysql_server, ssl_cert=files["other"], ssl_key=files["folder"] / "key.pem", ssl_ca=files["other"]):
        assert is_encrypted(f"{mysql_server.url}?ssl-mode=VERIFY_IDENTITY&ssl-ca={files['other']}")


def test_tls_that_is_asked_for_is_never_dropped(mysql_server, files):
    with with_tls(mysql_server, tls_version=""):
        assert not is_encrypted(mysql_server.url)
        for options in ("ssl-mode=REQUIRED", f"ssl_ca={files['own']}"):
            with pytest.raises(SqlrelError, match="SSL is required"):
                is_encrypted(f"{mysql_server.url}?{options}")


def new_user(server, condition=""):
    user = f"{server.database}_user"
    server.run(f"CREATE USER {user} IDENTIFIED BY 'secret' {condition}", f"GRANT SELECT ON * TO {user}")
    return server.url_as(f"{user}:secret")


def test_a_clients_certificate(mysql):
    url = new_user(mysql, "REQUIRE X509")
    assert is_encrypted(f"{url}?ssl_cert={mysql.folder}/client-cert.pem&ssl_key={mysql.folder}/client-key.pem")
    with pytest.raises(SqlrelError, match="Access denied"):
        is_encrypted(url)


def test_a_first_login_with_a_password_and_no_tls(mysql, monkeypatch):
    """Until the server has cached it, the password travels encrypted with the server's RSA key."""
    url = f"{new_user(mysql)}?ssl-mode=DISABLED"
    with monkeypatch.context() as patch, pytest.raises(SqlrelError, match=r"'cryptography' package.*Install it"):
        patch.setattr(sys.modules["pymysql._auth"], "_have_cryptography", False)
        is_encrypted(url)
    assert not is_encrypted(url)
