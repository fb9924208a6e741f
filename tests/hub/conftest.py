import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from huggingface_hub import ModelCard, constants
from huggingface_hub.file_download import repo_folder_name

from pfn_ope_hf.cli import main

TOKEN = "hf_made_up_for_tests"


class Hub(ThreadingHTTPServer):
    """As much of the Hub as its real client needs to publish and to download, weights by LFS included."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private, self.commits = {}, {}  # by repository; commits are {sha: {path: bytes}}, oldest first
        self.blobs, self.requests, self.faults = {}, [], {}  # a fault: part of a path -> a status, or None to hang up
        self.cut = set()  # the files whose download breaks off

    def files(self, repo, revision="main"):
        commits = self.commits[repo]
        sha = list(commits)[-1] if revision in (None, "main") else revision
        return sha, commits[sha]


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        hub, path = self.server, urlsplit(self.path).path
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(path)
        for part, status in hub.faults.items():
            if part in path:
                return status and self.reply({"error": f"No, {self.headers['Authorization']}"}, status)
        if self.command == "POST" and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid credentials"}, 401)
        routes = {
            r"/api/repos/create": self.create,
            r"/api/validate-yaml": self.validate,
            r"/api/models/(.+)/preupload/main": self.preupload,
            r"/(.+)\.git/info/lfs/objects/batch": self.lfs_batch,
            r"/lfs/(\w+)": self.lfs_put,
            r"/api/models/(.+)/commit/main": self.commit,
            r"/api/models/(.+)/tree/(\w+)(/.+)?": self.tree,
            r"/api/models/([^/]+/[^/]+)(?:/revision/(\w+))?": self.info,
            r"/(.+)/resolve/(\w+)/(.+)": self.resolve,
        }
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, path):
                try:
                    return route(*found.groups())
                except KeyError:
                    break
        self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def create(self):
        asked = json.loads(self.body)
        repo = f"{asked['organization']}/{asked['name']}"
        status = 409 if repo in self.server.commits else 200
        self.server.commits.setdefault(repo, {"0" * 40: {}})
        self.server.private.setdefault(repo, asked.get("private") or asked.get("visibility") == "private")
        self.reply({"url": f"{self.server.url}/{repo}"}, status)

    def validate(self):
        ModelCard(json.loads(self.body)["content"])
        self.reply({})

    def preupload(self, repo):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
        self.reply({"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]})

    def lfs_batch(self, repo):
        objects = json.loads(self.body)["objects"]
        for item in objects:
            item["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}?signature=secret"}}
        self.reply({"objects": objects})

    def lfs_put(self, oid):
        self.server.blobs[hashlib.sha256(self.body).hexdigest()] = self.body
        self.reply({})

    def commit(self, repo):
        parent, files = self.server.files(repo)
        files, sha = dict(files), hashlib.sha1(parent.encode() + self.body).hexdigest()
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                files[line["value"]["path"]] = self.server.blobs[line["value"]["oid"]]
        self.server.commits[repo][sha] = files
        self.reply({"commitUrl": f"{self.server.url}/{repo}/commit/{sha}", "commitOid": sha})

    def info(self, repo, revision):
        sha, files = self.server.files(repo, revision)
        siblings = [{"rfilename": name} for name in files]
        self.reply({"id": repo, "sha": sha, "private": self.server.private[repo], "siblings": siblings})

    def tree(self, repo, revision, folder):
        if folder:
            return self.reply({}, 404, {"X-Error-Code": "EntryNotFound"})
        files = self.server.files(repo, revision)[1].items()
        self.reply([{"type": "file", "path": p, "size": len(c), "oid": hashlib.sha1(c).hexdigest()} for p, c in files])

    def resolve(self, repo, revision, name):
        sha, files = self.server.files(repo, revision)
        if name not in files:
            return self.reply({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        headers = {"X-Repo-Commit": sha, "ETag": hashlib.sha1(files[name]).hexdigest()}
        if name in self.server.cut:
            return self.reply(b"", 200, headers | {"Content-Length": len(files[name])})
        self.reply(files[name], 200, headers)

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in on loopback, at which this process's client is pointed, with a made-up token."""
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        downloads = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", downloads)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield hub
        hub.shutdown()


@pytest.fixture
def publish(capsys):
    def publish(*arguments, code=0):
        found = main(["publish", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert found == code, err
        assert TOKEN not in out + err
        return err.splitlines()[-1] if code else out

    return publish


@pytest.fixture(scope="session")
def encoder_folder(estimator):
    estimator.processor(["a", "b"], ["c", "d"], [0, 1], ["e", "f"])  # downloads it
    return Path(constants.HF_HUB_CACHE) / repo_folder_name(
        repo_id=estimator.processor.encoder["name"], repo_type="model"
    )


@pytest.fixture
def python(encoder_folder, hub, tmp_path):
    """Runs code as another user: a Hub cache of only the encoder and, if `clean`, every library but this package."""
    libraries, home = tmp_path / "libraries", tmp_path / "home"
    libraries.mkdir()
    for folder in (Path(entry) for entry in sys.path if entry.endswith("-packages")):
        for entry in folder.glob("*"):
            if "pfn_ope" not in entry.name and not (libraries / entry.name).exists():
                (libraries / entry.name).symlink_to(entry)
    (home / "hub").mkdir(parents=True)
    (home / "hub" / encoder_folder.name).symlink_to(encoder_folder)

    def python(code, *arguments, clean=True, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "PYTHON"))}
        environment |= {"HF_HOME": str(home), "HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_XET": "1", **variables}
        if clean:
            environment["PYTHONPATH"] = str(libraries)
            code = f"import importlib.util\nassert not importlib.util.find_spec('pfn_ope_hf')\n{code}"
        else:
            environment["HF_TOKEN"] = TOKEN
        command = [sys.executable, *["-S"] * clean, "-c", code, *map(str, arguments)]
        done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True, input="")
        assert done.returncode == 0, done.stderr
        return done.stdout

    return python
