import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pkgutil import resolve_name
from urllib.parse import unquote

import pandas as pd
import pytest

from pfn_ope_hf.cli import main
from pfn_ope_hf.pools.corpus.converters.source import Source
from pfn_ope_hf.pools.corpus.recipe import read_recipes

RECIPES = read_recipes()


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, unless `server.fault(path)` gives a status, the header of a 429, "hang up" or "half"."""

    def do_GET(self):
        self.server.requests.append(path := unquote(self.path))
        self.fault = self.server.fault(path)
        if isinstance(self.fault, int):
            self.send_error(self.fault)
        elif isinstance(self.fault, dict):
            self.send_response(429)
            self.send_header(*self.fault.popitem())
            self.end_headers()
        elif self.fault != "hang up":
            super().do_GET()

    def copyfile(self, source, output):
        content = source.read()
        output.write(content[: len(content) // 2] if self.fault == "half" else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr("pfn_ope_hf.pools.corpus.download.RETRIES", 0)
    servers = []

    def serve(folder):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        server.url, server.requests, server.fault = f"http://127.0.0.1:{server.server_port}", [], lambda path: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def corpus(capsys):
    """Runs `pfn-ope corpus`, and checks its exit code, and that an error is one line."""

    def corpus(*arguments, code=0):
        found = main(["corpus", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert found == code, err
        assert len(err.splitlines()) == (1 if code else 0), err
        return err if code else out

    return corpus


@pytest.fixture
def converted(tmp_path):
    """What a recipe's converter yields. A file is bytes, a text, a tuple of JSON lines, or any other JSON."""

    def converted(name, files, prompt_ids=()):
        local = {path: tmp_path / str(number) for number, path in enumerate(files)}
        for path, content in files.items():
            if isinstance(content, tuple):
                content = "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in content)
            if not isinstance(content, bytes):
                content = (content if isinstance(content, str) else json.dumps(content)).encode()
            local[path].write_bytes(content)
        converter = resolve_name(f"pfn_ope_hf.pools.corpus.converters.{RECIPES[name].converter}")
        return list(converter(Source(local, pd.DataFrame({"prompt_id": prompt_ids})), **RECIPES[name].options))

    return converted
