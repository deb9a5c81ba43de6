"""Read the settings again after a SIGHUP, and keep the old ones if the new are bad."""

import logging

from redis import RedisError

from orchestrator.condor import expressions
from orchestrator.errors import HtcoError
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.store import stream

log = logging.getLogger(__name__)


class Reloader:
    def __init__(self, home: Home, settings: Settings) -> None:
        self._home = home
        self._is_asked = False
        self.settings = settings
        self.new: Settings | None = None  # read and checked, and not yet in force

    def ask(self) -> None:
        self._is_asked = True

    def has_new_settings(self) -> bool:
        """Whatever can be checked without stopping the service is checked here."""
        if self._is_asked:
            self._is_asked = False
            try:
                self.new = self._read()
            except HtcoError as error:
                self.refuse(error)
        return self.new is not None

    def _read(self) -> Settings | None:
        new = load_settings(self._home)
        if service.digest(new) == service.digest(self.settings):
            log.info("The settings have not changed")
            return None
        expressions.watched(new.watch_users, new.watch_groups, new.watch_constraint)
        if new.redis_url and new.redis_url != self.settings.redis_url:
            try:
                with stream.connect(new.redis_url) as redis:
                    redis.ping()
            except (RedisError, ValueError):
                raise HtcoError("The server at redis_url does not answer.") from None
        return new

    def accept(self, new: Settings) -> None:
        log.info("The new settings are in force")
        self.settings = new
        self.new = None

    def refuse(self, error: HtcoError) -> None:
        log.error("The old settings stay in force. %s", error)
        self.new = None
