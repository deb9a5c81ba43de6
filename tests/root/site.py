"""A handle on a pool that deploy/pool runs as root."""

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
