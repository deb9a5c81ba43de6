"""A Kerberos realm of its own: MIT's KDC on loopback, with a keytab for the pool and one for each user."""

import os
import shutil
import socket
import subprocess

from tests.pool.private_pool import run
from tests.waiting import wait_for

NAME = "HTCO.TEST"
SERVER = f"host/localhost@{NAME}"
CONFIG = """[libdefaults]
default_realm = {name}
default_ccache_name = FILE:{folder}/no-cache
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
[realms]
{name} = {{
  kdc = 127.0.0.1:{port}
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}
[domain_realm]
localhost = {name}
[logging]
kdc = FILE:{folder}/kdc.log
"""


class Realm:
    def __init__(self, folder, users):
        self.folder = folder
        folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (config := folder / "krb5.conf").write_text(CONFIG.format(name=NAME, folder=folder, port=port))
        (folder / "domains").write_text(f"{NAME} = localhost\n")
        self.variables = {"KRB5_CONFIG": str(config), "KRB5RCACHETYPE": "none"}
        env = os.environ | self.variables | {"KRB5_KDC_PROFILE": str(config)}
        run(["kdb5_util", "create", "-s", "-P", os.urandom(12).hex()], env=env)
        for owner, principal in {"root": SERVER, **{user: user for user in users}}.items():
            run(["kadmin.local", "addprinc", "-randkey", principal], env=env)
            run(["kadmin.local", "ktadd", "-k", folder / f"{owner}.keytab", principal], env=env)
            shutil.chown(folder / f"{owner}.keytab", owner)
        self._kdc = subprocess.Popen(["krb5kdc", "-n"], env=env)
        log = folder / "kdc.log"
        wait_for(lambda: log.exists() and "commencing operation" in log.read_text(), "the KDC")

    @property
    def knobs(self):
        """For a pool that is started with `variables`. Its daemons still know each other by FS."""
        return {
            "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS, KERBEROS",
            "KERBEROS_SERVER_PRINCIPAL": SERVER,
            "KERBEROS_SERVER_KEYTAB": self.folder / "root.keytab",
            "KERBEROS_MAP_FILE": self.folder / "domains",
        }

    def log_in(self, htco, name):
        """Later commands come from a new login, with a cache of its own. Deleting that is the logout."""
        cache = htco.work.parent / f"krb5cc_{name}"
        user = htco.env["USER"]
        htco.env |= self.variables | {
            "KRB5CCNAME": f"FILE:{cache}",
            "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "KERBEROS",
        }
        run(["kinit", "-k", "-t", self.folder / f"{user}.keytab", user], env=htco.env, **htco.pool.identity)
        return cache

    def close(self):
        self._kdc.terminate()
        self._kdc.wait()
