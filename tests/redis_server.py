from contextlib import contextmanager
from multiprocessing import get_context

from orchestrator.host.service import redis_server
from tests.waiting import wait_for
from workers.supervisor.private_redis import PrivateRedis, remove_folder


@contextmanager
def real_redis():
    """The URL of a private server."""
    redis = PrivateRedis(redis_server())
    process = get_context("fork").Process(target=redis.run)
    process.start()
    try:
        wait_for(redis.socket.exists, "Redis", every_seconds=0.05)
        yield f"unix://{redis.socket}"
    finally:
        process.kill()
        process.join()
        remove_folder(redis.socket)
