"""A client for the registry of scripts/services.d/registry."""

import json
import os
import struct
import urllib.request

URL = f"http://127.0.0.1:{os.environ.get('WEIR_REGISTRY_PORT', 18081)}/apis/ccompat/v6"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(path, body=None, method=None):
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
    with OPENER.open(urllib.request.Request(URL + path, data, headers, method=method)) as answer:
        return json.load(answer)


def register(subject, schema, **more):
    """Returns the prefix of that schema's messages."""
    answer = call(f"/subjects/{subject}/versions", {"schema": json.dumps(schema), **more})
    return struct.pack(">bi", 0, answer["id"])


def schema_of(message):
    return call(f"/schemas/ids/{struct.unpack_from('>bi', message)[1]}")
