"""Only whoever has the printed address can see the photos."""

import re
from types import SimpleNamespace
from urllib.parse import urljoin, urlsplit

from werkzeug.test import Client

from dvcsh_pg.images import page


def test_nothing_is_served_outside_the_secret_path():
    collection = SimpleNamespace(extractor=None, index=None, sample=lambda _: [])
    with page.make_server(collection, 0) as server, page.make_server(collection, 0) as other:
        client, home = Client(server.app), urlsplit(server.url).path
        for path in ("/", "/sample", "/thumbnail?path=a.png", home[:-2] + "/sample", urlsplit(other.url).path):
            assert client.get(path).status_code == 403
        assert client.post("/search", data=b"photo").status_code == 403
        assert client.get(home + "sample").json == []
        for link in re.findall(r'(?:href|src)="(?!data:)([^"]+)"', client.get(home).text):
            with client.get(urljoin(home, link)) as answer:
                assert answer.status_code == 200
