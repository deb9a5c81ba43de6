"""A service that cannot use its database cannot note that there, and may not even be able to log it."""

from contextlib import suppress

from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings


def key(home: Home) -> str:
    """Redis has the service's last error with the database under this key."""
    return f"htco:{home.id}:database_error"


def redis_url(home: Home, settings: Settings) -> str | None:
    announcement = service.running(home) if home.is_served_here else None
    socket = announcement and announcement.redis_socket
    return settings.redis_url or (f"unix://{socket}" if socket else None)


def last_database_error(home: Home, settings: Settings) -> str | None:
    from redis import Redis, RedisError

    if url := redis_url(home, settings):
        with suppress(RedisError), Redis.from_url(url, socket_timeout=5, decode_responses=True) as redis:
            return str(redis.get(key(home)) or "") or None
    return None


def of_service(home: Home, settings: Settings) -> str | None:
    """Say why no poll gets done, or return None if that is because the service is not running."""
    if not home.is_served_here:
        is_alive = home.shows_a_live_service
        return f"The service on {home.host} finishes no poll. Run `htco doctor` there." * is_alive or None
    if not service.running(home):
        return None
    why = last_database_error(home, settings) or f"`htco doctor` and {home.log} may say why."
    return f"The service is running, but finishes no poll. {why}"
