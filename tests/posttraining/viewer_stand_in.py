"""A stand-in on loopback for the Hub's dataset viewer, as its documentation describes it.

with serve_viewer({"owner/name": {"default": {"train": rows}}}) as viewer:
    tokmill.inspect("owner/name", endpoint=viewer.url)
"""

import contextlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

NOT_READY = (500, "ResponseNotReady", "The server is busier than usual and the response is not ready yet.")
THROTTLED = (429, None, "Too Many Requests")
_DTYPES = {str: "string", bool: "bool", int: "int64", float: "float64", type(None): "null"}


class Viewer(ThreadingHTTPServer):
    def __init__(self, datasets):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.datasets = datasets  # rows by dataset, config and split
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # the route, query and Authorization header of each
        self.faults = []  # the status, X-Error-Code and message of the next answers
        self.headers = {}  # of those answers
        self.token = None  # makes the datasets private
        self.partial = False
        self.types = {}  # by column, in the place of the type that its first value tells
        self.pending = 0  # the next answers, for which no config is ready
        self.cuts = []  # the routes whose next answer breaks off halfway
        self.failed = []  # configs
        self.storage = None  # the URL of another viewer, which holds the Parquet files


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        viewer, url, given = self.server, urlsplit(self.path), self.headers["Authorization"]
        query = {key: value for key, (value,) in parse_qs(url.query).items()}
        viewer.requests.append((url.path, query, given))
        if viewer.faults:
            return self._refuse(*viewer.faults.pop(0), viewer.headers)
        configs = viewer.datasets.get(query.get("dataset"))
        if configs is None or (viewer.token and given != f"Bearer {viewer.token}"):
            if given:
                return self._refuse(404, "ExternalAuthenticatedError", "The dataset does not exist, or is closed.")
            return self._refuse(401, "ExternalUnauthenticatedError", "The dataset does not exist, or is private.")
        if viewer.pending and "config" in query:
            viewer.pending -= 1
            return self._refuse(*NOT_READY)
        try:
            answer = getattr(self, f"_{url.path[1:]}")(configs, query)
        except (KeyError, AttributeError):
            return self._refuse(404, "ResponseNotFound", "Not found.")
        except ValueError as error:
            return self._refuse(422, "InvalidParameter", str(error))
        self._send(200, answer if isinstance(answer, bytes) else json.dumps(answer).encode(), {})

    def _splits(self, configs, query):
        named = {"dataset": query["dataset"]}
        if self.server.pending:
            self.server.pending -= 1
            return {"splits": [], "pending": [named | {"config": config} for config in configs], "failed": []}
        splits = [named | {"config": config, "split": split} for config in configs for split in configs[config]]
        failed = [named | {"config": config, "error": {"error": "Cannot load."}} for config in self.server.failed]
        return {"splits": splits} | ({"failed": failed} if failed else {})

    def _rows(self, configs, query):
        rows = configs[query["config"]][query["split"]]
        offset, length = int(query.get("offset", 0)), int(query.get("length", 100))
        if offset < 0 or not 0 <= length <= 100:
            raise ValueError("Parameter 'length' must not be greater than 100")
        types = {name: _type_of(value) for row in rows[:1] for name, value in row.items()} | self.server.types
        page = enumerate(rows[offset : offset + length], offset)
        return {
            "features": [{"feature_idx": at, "name": name, "type": types[name]} for at, name in enumerate(types)],
            "rows": [{"row_idx": at, "row": row, "truncated_cells": []} for at, row in page],
            "num_rows_total": len(rows),
            "num_rows_per_page": 100,
            "partial": self.server.partial,
        }

    def _parquet(self, configs, query):
        files = []
        for split in configs[query["config"]]:
            named = query | {"split": split}
            path = f"/{'partial-' * self.server.partial}{split}/0000.parquet"
            url = f"{self.server.storage or self.server.url}/file?{urlencode(named)}&path={path}"
            files.append(named | {"url": url, "filename": "0000.parquet", "size": len(self._file(configs, named))})
        return {"parquet_files": files, "partial": self.server.partial}

    def _file(self, configs, query):
        import pyarrow.parquet

        stored = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(configs[query["config"]][query["split"]]), stored)
        return stored.getvalue()

    def _refuse(self, status, code, message, headers=None):
        body = message if isinstance(message, bytes) else json.dumps({"error": message}).encode()
        self._send(status, body, ({"X-Error-Code": code} if code else {}) | (headers or {}))

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if (route := urlsplit(self.path).path) in self.server.cuts:
            self.server.cuts.remove(route)
            body = body[: len(body) // 2]
        self.wfile.write(body)

    def log_message(self, *_):
        """Tests read `requests`."""


def _type_of(value):
    if isinstance(value, list):
        return {"feature": _type_of(value[0] if value else None), "_type": "List"}
    if isinstance(value, dict):
        return {name: _type_of(inner) for name, inner in value.items()}
    return {"dtype": _DTYPES[type(value)], "_type": "Value"}


@contextlib.contextmanager
def serve_viewer(datasets):
    with Viewer(datasets) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield viewer
        finally:
            viewer.shutdown()
