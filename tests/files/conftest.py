import pytest

from betahat.files import File, delimited


@pytest.fixture(params=["one chunk", "tiny chunks"])
def save(request, tmp_path, monkeypatch):
    """Write a file. With tiny chunks, all but its first rows come after the types are settled."""
    if request.param == "tiny chunks":
        monkeypatch.setattr(delimited, "CHUNK_BYTES", 30)
        monkeypatch.setattr(delimited, "HEAD_BYTES", 30)

    def write(content, name="d.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return File(tmp_path / name, **options)

    return write
