"""Label precision within a tenant, when the tenants' label numbers mean different things, or the same.

python benchmarks/tenants.py DATA --set cifar100 --tenants 20
"""

import corpus as corpora
import numpy as np
from arena import K, arena, parser_for, show

TABLE = "tenants_rows"


def labellings(classes: np.ndarray, tenants: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The tenant and the label of each row, in three kinds of table."""
    rng, count = np.random.default_rng(0), classes.max() + 1
    shuffled, anyone = rng.permutation(count)[classes], rng.integers(tenants, size=len(classes))
    own_numbers = np.array([rng.permutation(count) for _ in range(tenants)])
    return {
        "own classes": (shuffled % tenants, shuffled // tenants),
        "same classes, own numbers": (anyone, own_numbers[anyone, classes]),
        "same classes and numbers": (anyone, classes),
    }


def main() -> None:
    parser = parser_for(__doc__)
    corpora.add_arguments(parser)
    parser.add_argument("--tenants", type=int, default=20)
    arguments = parser.parse_args()
    corpus = corpora.from_arguments(arguments)
    X = np.concatenate([vectors for _, vectors in corpus.blocks()])
    builds = {
        "no labels": {"scope": "tenant"},
        "labels, no scope": {"labels": "label", "include": "tenant"},
        "told apart": {"labels": "apart", "include": "tenant"},
        "labels and scope": {"labels": "label", "scope": "tenant"},
    }
    rows = []
    with arena(arguments.keep) as place:
        classes = np.concatenate([corpus.labels, corpus.query_labels])
        for kind, (tenants, labels) in labellings(classes, arguments.tenants).items():
            shown = [int(labels[row]) if row < corpus.labelled else None for row in range(len(X))]
            apart = [None if label is None else f"{tenants[row]} {label}" for row, label in enumerate(shown)]
            columns = {"tenant": tenants[: len(X)], "apart": apart}
            place.db.ingest(TABLE, X, ids=range(len(X)), labels=shown, columns=columns)
            row = [kind]
            for options in builds.values():
                index, _ = place.fresh_index("tenants", table=TABLE, vector="embedding", **options)
                queries = zip(corpus.queries, tenants[len(X) :], strict=True)
                row.append(corpus.precision([index.search(q, K, where={"tenant": tenant}) for q, tenant in queries]))
                reported = index.status().quality.get("label_precision")
                index.drop()
            rows.append([*row, reported])
            place.db.execute(f"DROP TABLE {TABLE}")
    show(f"{corpus.title}, {arguments.tenants} tenants: precision@10", ["", *builds, "its trial's figure"], rows)


if __name__ == "__main__":
    main()
