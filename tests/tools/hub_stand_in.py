"""The part of the Hugging Face Hub's API that Spaces are pushed and pulled through."""

import base64
import hashlib
import json
import re

COMMIT = "c0ffee" + "0" * 34
MISSING = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, {}


class Hub:
    def __init__(self, site):
        self.url, self.spaces, self.commits = site.url, {}, []
        site.answer = self.answer

    def answer(self, request):
        if request.path == "/api/repos/create":
            asked = json.loads(request.body)
            assert (asked["type"], asked["sdk"]) == ("space", "gradio")
            name = f"{asked['organization'] or 'ada'}/{asked['name']}"
            status = 409 if name in self.spaces else 200
            self.spaces.setdefault(name, {})
            return status, {}, {"url": f"{self.url}/spaces/{name}"}
        if request.path == "/api/validate-yaml":
            return 200, {}, {}
        if request.path.startswith("/api/collections/"):
            items = [(name, "space") for name in self.spaces] + [("ada/weights", "model")]
            items = [{"_id": name, "id": name, "type": kind, "position": 0} for name, kind in items]
            fixed = {"title": "t", "owner": {}, "position": 0, "private": False, "theme": "", "upvotes": 0}
            return 200, {}, {"slug": "ada/tools-1", "items": items, "lastUpdated": "2026-01-01T00:00:00.000Z", **fixed}
        route = re.fullmatch(r"(?:/api)?/spaces/([^/]+/[^/]+)/(\w+)/\w+/?(.*)", request.path)
        if not route or route[1] not in self.spaces:
            return 404, {"X-Error-Code": "RepoNotFound"}, {}
        return getattr(self, route[2])(request, route[1], route[3])

    def preupload(self, request, name, path):
        files = json.loads(request.body)["files"]
        return (
            200,
            {},
            {"files": [{"path": each["path"], "uploadMode": "regular", "shouldIgnore": False} for each in files]},
        )

    def commit(self, request, name, path):
        header, *files = (json.loads(line)["value"] for line in request.body.splitlines())
        self.spaces[name] |= {each["path"]: base64.b64decode(each["content"]) for each in files}
        self.commits.append((header["summary"], request.headers["Authorization"]))
        return 200, {}, {"commitUrl": f"{self.url}/spaces/{name}/commit/{COMMIT}", "commitOid": COMMIT}

    def revision(self, request, name, path):
        return 200, {}, {"id": name, "sha": COMMIT, "siblings": [{"rfilename": each} for each in self.spaces[name]]}

    def tree(self, request, name, path):
        files = self.spaces[name].items()
        return 200, {}, [{"type": "file", "path": each, "size": len(data), "oid": digest(data)} for each, data in files]

    def resolve(self, request, name, path):
        data = self.spaces[name].get(path)
        return MISSING if data is None else (200, {"ETag": f'"{digest(data)}"', "X-Repo-Commit": COMMIT}, data)


def digest(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
