"""A handle on a pool that deploy/pool runs as root."""

import ctypes
import os
import pwd
from copy import copy

from tests.pool.private_pool import CHECKOUT, Pool, run

# deploy/site.sh makes these accounts. All are in the Unix group GROUP.
ADMIN, ONE, TWO, THREE = USERS = ("htco-admin", "htco-one", "htco-two", "htco-three")
GROUP = "htco-group"


def make_accounts():
    """For what needs them before a pool has started."""
    run(["bash", "-c", "source deploy/site.sh && make_accounts"], cwd=CHECKOUT)


class Site(Pool):
    """Its commands run as root, who administers the pool but cannot submit to it."""

    def as_user(self, name):
        """The same pool, whose commands run as that Unix user."""
        account = pwd.getpwnam(name)
        user = copy(self)
        user.identity = {
            "user": account.pw_uid,
            "group": account.pw_gid,
            "extra_groups": os.getgrouplist(name, account.pw_gid),
        }
        user._variables = self._variables | {
            "HOME": account.pw_dir,
            "XDG_STATE_HOME": f"{account.pw_dir}/.local/state",
            "USER": name,
            "LOGNAME": name,
        }
        return user

    def enter(self):
        """Move this process to the access point of a pool with --hosts. It must have no other thread yet."""
        pid, folder = (self.folder / "login/holder.pid").read_text().strip(), os.getcwd()
        libc = ctypes.CDLL(None, use_errno=True)
        for kind in ("net", "uts", "mnt"):
            with open(f"/proc/{pid}/ns/{kind}") as namespace:
                assert libc.setns(namespace.fileno(), 0) == 0, os.strerror(ctypes.get_errno())
        os.chdir(folder)

    def on(self, host, user):
        """The words that start a command there, as that user."""
        switch = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"]
        return [CHECKOUT / "deploy/pool", "on", self.folder, host, *switch]

    def set_link(self, host, state):
        self._script("link", host, state)
