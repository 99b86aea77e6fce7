import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dermprobe.features.common.errors import InputError
from dermprobe.features.data import loading
from dermprobe.features.data.layouts.demo import draw_demo
from dermprobe.features.data.layouts.download import FILES, download_milk10k
from dermprobe.features.data.reading.request import Request

ARCHIVE, TABLE = "MILK10k_Training_Input.zip", "MILK10k_Training_GroundTruth.csv"


@pytest.fixture
def server(tmp_path):
    drawn = draw_demo(tmp_path / "drawn", training=4, test=1)
    content = {path.name: path.read_bytes() for path in drawn.glob("*.csv")} | {
        "MILK10k_Training_Supplement.csv": b"isic_id,diagnosis_full\n"
    }
    for part, pattern in {"Training": "*_00[0-3]_*", "Test": "*_004_*"}.items():
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for path in (drawn / "images").glob(pattern):
                archive.write(path, f"MILK10k_{part}_Input/{path.stem[:-2]}/{path.name}")
        content[f"MILK10k_{part}_Input.zip"] = file.getvalue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:]
            site.asked.append(name)
            status, body, length = site.faults.get(name, lambda body: (200, body, len(body)))(content[name])
            self.send_response(status)
            self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.asked, site.faults, site.address = [], {}, f"http://127.0.0.1:{site.server_port}/"
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        (TABLE, lambda body: (200, body[:-30], len(body))),
        (TABLE, lambda body: (200, b"<html>Sign in</html>", 20)),
        (ARCHIVE, lambda body: (403, b"", 0)),
        (ARCHIVE, lambda body: (200, body[:500], 500)),
        (ARCHIVE, lambda body: (200, body[:500] + b"\1\2\3\4" + body[504:], len(body))),
    ],
)
def test_a_broken_download_is_never_taken_for_a_whole_one(server, tmp_path, capsys, name, fault):
    folder = tmp_path / "milk"
    server.faults[name] = fault
    with pytest.raises(InputError, match=f"Could not download .*{name}"):
        download_milk10k(folder, server.address)
    assert not (folder / name.removesuffix(".zip")).exists()
    assert "CC BY-NC 4.0" in capsys.readouterr().err

    server.faults, server.asked = {}, []
    cohort = loading.load(download_milk10k(folder, server.address), Request(), tmp_path)
    assert server.asked == list(FILES[FILES.index(name) :])
    assert cohort.images["path"].notna().sum() == 10
    assert not cohort.synthetic
