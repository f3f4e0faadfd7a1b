"""Words find pictures: a query space takes captions to an index that knows only pixels.

    python words_to_pictures.py DSN "bold seven leaning right"

It creates the tables `pictures` and `captions` and the index `pictures_idx`. The pictures are the handwritten digits of
Alpaydin and Kaynak (1998) that come with scikit-learn.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer

import dvcsh_pg as dv

dsn, wanted = sys.argv[1:]
digits = load_digits()
images = digits.images

# Made-up captions for half of the pictures. Yours would be what people typed before they clicked.
names = np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])[digits.target]
ink = images.sum(axis=(1, 2))
lean = images[:, :4, 4:].sum(axis=(1, 2)) + images[:, 4:, :4].sum(axis=(1, 2)) - ink / 2
captions = [
    f"{'bold' if ink[row] > np.median(ink) else 'thin'} {names[row]} leaning {'right' if lean[row] > 0 else 'left'}"
    for row in range(len(images) // 2)
]
# Any text model would do in its place. The index never learns which it was.
text_model = CountVectorizer().fit(captions)

with dv.connect(dsn) as db:
    db.ingest("pictures", digits.data, ids=range(len(images)))
    index = db.create_index("pictures_idx", table="pictures", vector="embedding", n_bits=128)

    db.ingest("captions", text_model.transform(captions), ids=range(len(captions)))
    db.execute("ALTER TABLE captions RENAME embedding TO query")
    index.learn_space("text", examples="captions")

    uncaptioned = {"id": {"gte": len(captions)}}
    found = [hit.id for hit in index.search(text_model.transform([wanted]), k=5, space="text", where=uncaptioned)]
    for line in np.hstack(images[found]).astype(int):
        print("".join(2 * " .+#@"[shade // 4] for shade in line))
    print(*(f"{names[row]} ({row})".center(16) for row in found), sep="")
