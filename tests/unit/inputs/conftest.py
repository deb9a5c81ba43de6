import pytest


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    """Work in an empty folder; write(name, content) puts a file there and returns its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(0o755)
        return name

    return write
