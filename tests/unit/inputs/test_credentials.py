"""When a sweep's credentials run out."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from orchestrator.checks.site_checks import check_credentials
from orchestrator.condor.submit.credentials import expires_at
from orchestrator.inputs import load

NOW = datetime.now(UTC).replace(microsecond=0)
# What MIT's klist prints in the C locale.
KLIST = """#!/bin/sh
test "$KRB5CCNAME" = FILE:mine || exit 1
echo 'Ticket cache: FILE:mine
Default principal: me@EXAMPLE.ORG

Valid starting     Expires            Service principal
12/25/26 07:00:00  12/26/26 08:00:00  krbtgt/EXAMPLE.ORG@EXAMPLE.ORG
\trenew until 12/30/26 07:00:00'
"""


def proxy(*hours):
    """As in a real proxy file, the key sits between the certificates."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=me")
    pem = serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1).not_valid_before(NOW - timedelta(9))
    chain = [builder.not_valid_after(NOW + timedelta(hours=n)).sign(key, hashes.SHA256()) for n in hours]
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret.join(certificate.public_bytes(pem) for certificate in chain)


def test_a_sweep_without_credentials_never_expires():
    assert expires_at(load({"executable": "x"}).description) is None


@pytest.mark.parametrize("commands", [{"x509userproxy": "proxy"}, {"use_x509userproxy": "True"}])
def test_a_renewed_proxy_is_noticed(write, monkeypatch, commands):
    monkeypatch.setenv("X509_USER_PROXY", os.path.abspath("proxy"))
    description = load(commands).description
    monkeypatch.delenv("X509_USER_PROXY")
    for hours in (-1, 12):
        write("proxy", proxy(hours, 9000))
        assert expires_at(description) == (NOW + timedelta(hours=hours, minutes=-2)).timestamp()


def test_a_missing_proxy_counts_as_expired_until_another_is_named(write):
    description = load({"x509userproxy": "proxy"}).description
    write("other", proxy(1))
    assert expires_at(description) == 0
    assert expires_at(description, {"x509userproxy": "other"}) > NOW.timestamp()


@pytest.mark.parametrize(("hours", "errors"), [(None, [True]), (-1, [True]), (1, [False]), (24, [])])
def test_check_reports_the_proxy(write, hours, errors):
    if hours:
        write("proxy", proxy(hours))
    findings = check_credentials(load({"x509userproxy": "proxy"}).description)
    assert [finding.is_error for finding in findings] == errors


def test_the_ticket_is_that_of_the_submitting_shell(write, monkeypatch):
    write("bin/klist", KLIST)
    monkeypatch.setenv("PATH", os.path.abspath("bin"))
    monkeypatch.setenv("KRB5CCNAME", "FILE:mine")
    description = load({"+SendCredential": "true"}).description
    monkeypatch.setenv("KRB5CCNAME", "FILE:the-services")
    assert expires_at(description) == datetime(2026, 12, 26, 8, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "commands", [{"x509userproxy": "$(vo)/proxy"}, {"x509userproxy": "proxy", "initialdir": "$(vo)"}]
)
def test_a_proxy_that_depends_on_the_item_is_judged_only_for_an_item(write, commands):
    write("cms/proxy", proxy(12))
    loaded = load(commands, [{"vo": "cms"}, {"vo": "atlas"}])
    assert expires_at(loaded.description) is None
    cms, atlas = (expires_at(loaded.description, item=item) for item in enumerate(loaded.rows))
    assert (cms, atlas) == ((NOW + timedelta(hours=12, minutes=-2)).timestamp(), 0)
