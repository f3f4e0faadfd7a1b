"""Documents whose vectors follow from their text, and the exact answers for them."""

import zlib

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

TOPICS = ["cats", "boats", "taxes", "stars"]


class TopicEmbeddings(Embeddings):
    """Texts that begin with the same word lie near each other."""

    def __init__(self, size=16):
        self.size = size

    def embed_query(self, text):
        topic, own = (np.random.default_rng(zlib.crc32(part.encode())) for part in (text.split()[0], text + "."))
        return (topic.normal(size=self.size) + 0.7 * own.normal(size=self.size)).astype(np.float32).tolist()

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


def documents(count, prefix="d"):
    made = []
    for n in range(count):
        metadata = {"topic": TOPICS[n % 4], "n": n, "title": f"Part {n % 7}", "tags": ["all", f"t{n % 3}"]}
        if n % 5:
            metadata["draft"] = n % 5 == 1
        made.append(Document(f"{TOPICS[n % 4]} {prefix}{n}", id=f"{prefix}{n}", metadata=metadata))
    return made


def distance(embeddings, query, text, metric="cosine"):
    a, b = map(np.array, embeddings.embed_documents([query, text]))
    return {"cosine": 1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b), "l2": np.linalg.norm(a - b), "ip": -a @ b}[
        metric
    ]


def nearest(embeddings, query, among, k, metric="cosine"):
    return sorted(among, key=lambda document: distance(embeddings, query, document.page_content, metric))[:k]


def url_of(dsn):
    return URL.create("postgresql+psycopg", query=conninfo_to_dict(dsn))
