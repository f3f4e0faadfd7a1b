"""CSV, TSV, white space and JSON Lines, as people and programs write them."""

import bz2
import csv
import gzip
import io
import json
import pickle
import random
import threading
from itertools import chain

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import dvcsh_pg as dv
from dvcsh_pg import files
from dvcsh_pg.inputs import batches

CLEAN = """\
id,label,x0,x1,x2,price,zip
7,cat,0.5,-1.25,3,9.5,01234
8,,1.5,0.25,4e-2,10,99999
9,dog,2.5,0.75,-5,,00007
"""
X = np.array([[0.5, -1.25, 3], [1.5, 0.25, 0.04], [2.5, 0.75, -5]], np.float32)
SEPARATORS = "\t;|, "
VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "title": "Export of 2024, all shops\n\n" + CLEAN,
    "padded title": "Export,2024,,,,,\n" + CLEAN,
    "letter case": CLEAN.replace(CLEAN.split()[0], CLEAN.split()[0].upper()),
    "closing delimiters": CLEAN.replace("\n", ",\n"),
    "all in quotes": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.split()),
    "other order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.split()),
    "no last line break": CLEAN.rstrip(),
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_BLOCK_ROWS", 2)

    def write(text, name="data.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def columns(path, **options):
    checker, found = batches.Checker(), {}
    for batch in files.read(path, **options):
        for block in checker.blocks(batch):
            codes = {} if block.codes is None else {"code": [dv.bits.to_int(c, block.n_bits) for c in block.codes]}
            for name, values in (block.plain | codes).items():
                found.setdefault(name, []).extend(values)
    return found


@pytest.mark.no_pgvector
def test_variants_give_the_clean_files_table(db, write):
    expected = list(
        zip([7, 8, 9], X.tolist(), ["cat", None, "dog"], [9.5, 10, None], ["01234", "99999", "00007"], strict=True)
    )
    paths = {name: write(text, f"{name}.csv") for name, text in VARIANTS.items()}
    paths["gzip"] = write(gzip.compress(CLEAN.encode()), "data.CSV.gz")
    for name, path in paths.items():
        db.ingest(name, files.read(path))
        assert db.execute(f'SELECT id, embedding::float8[], label, price, zip FROM "{name}"') == expected, name
        assert len(db.execute(f'TABLE "{name}"')[0]) == 5


@pytest.mark.no_pgvector
def test_all_cells_settle_a_columns_type(db, write):
    cells = {
        "late_text": (["1.50", "2", "x"], "text"),
        "late_float": (["1", "NA", "2.5"], "double precision"),
        "huge": (["1", "2", str(2**63)], "numeric"),
        "edge": (["1", "2", str(2**63 - 1)], "bigint"),
        "country": (["NA", "DE", "FR"], "text"),
        "flag": (["true", "FALSE", ""], "boolean"),
        "day": (["2024-01-02", "", "2024-02-01"], "date"),
        "local_day": (["01/02/2024", "", "02/01/2024"], "text"),
    }
    rows = [["x0", "x1", *cells], *([f"{n}.5", "1", *(c[n] for c, _ in cells.values())] for n in range(3))]
    db.ingest("t", files.read(write("".join(",".join(row) + "\n" for row in rows)), vector="x*"))
    for name, (given, sql_type) in cells.items():
        found = db.execute(f"SELECT {name}::text, pg_typeof({name})::text FROM t ORDER BY id")
        expected = [None if cell in ("", "NA" * (sql_type != "text")) else cell.lower() for cell in given]
        assert [(text and text.lower(), kind) for text, kind in found] == [(cell, sql_type) for cell in expected]
    with pytest.raises(dv.InputError, match=r"Line 4 of data\.csv: The key 1 occurs twice"):
        db.ingest("u", files.read(write("id,x0,x1\n1,.5,.5\n\n1,.5,.5\n")))


@pytest.mark.parametrize("form", ["[{}, {}, {}]", "{{{},{},{}}}", "[{} {}\n {}]"])
@pytest.mark.parametrize("delimiter", ",\t;")
def test_one_column_holds_the_vector(write, form, delimiter):
    notes = ['5" disk', "two\n\nlines", 'a;b,"c"']
    text = io.StringIO()
    rows = [[note, form.format(*row), label] for note, row, label in zip(notes, X, ["{3,4}", "[5]", ""], strict=True)]
    csv.writer(text, delimiter=delimiter).writerows([["note", "vec", "tags"], *rows])
    path = write(text.getvalue())
    vectors, labels = files.read_arrays(path, labels="Tags")
    assert np.array_equal(vectors, X)
    assert labels == [{3, 4}, {5}, None]
    assert columns(path, labels="tags")["note"] == notes


def test_rows_without_a_header(write, tmp_path):
    np.savetxt(tmp_path / "plain.txt", X)
    np.savetxt(tmp_path / "named.txt", X, header="a b c")
    pandas = write(",0,1,2\n" + "".join(f"{n},{a},{b},{c}\n" for n, (a, b, c) in enumerate(X)))
    for path in (tmp_path / "plain.txt", tmp_path / "named.txt", pandas):
        assert np.array_equal(files.read_arrays(path)[0], X)
    vectors, labels = files.read_arrays(write("3,0,255,0\n1,7,0,0\n"), labels="1")
    assert (vectors.tolist(), labels) == ([[0, 255, 0], [7, 0, 0]], [3, 1])
    assert columns(write('a,0.5,1.5,5" disk\nb,2.5,0.5,x\n'), ids="1") == {"id": ["a", "b"], "4": ['5" disk', "x"]}


def test_labels_in_a_file_of_their_own(write, tmp_path):
    counts = write("3 0 1 \r\n0 2 0 \r\n5 1 1 \r\n", "BoW_int.dat")
    (tmp_path / "each").mkdir()
    write("1\n0\n1\n", "each/Labels_sky.txt")
    write("0\n0\n1\n", "each/Labels_sea.txt")
    np.save(tmp_path / "y.npy", [1.0, np.nan, 2.0])
    cases = [
        (write("0 1 0 \n0 0 0 \n1 0 1 \n", "matrix.txt"), [{1}, None, {0, 2}]),
        (write("4\n-1\n4\n\n", "numbers.txt"), [4, -1, 4]),
        (write("4 7\n1\n0 1\n", "sets.txt"), [{4, 7}, {1}, {0, 1}]),
        (write("sea lion\n007\ncat", "names.txt"), ["sea lion", "007", "cat"]),
        (tmp_path / "each", [{"sky"}, None, {"sea", "sky"}]),
        (tmp_path / "y.npy", [1, None, 2]),
    ]
    for label_file, expected in cases:
        vectors, labels = files.read_arrays(counts, label_file=label_file)
        assert (vectors.tolist(), labels) == ([[3, 0, 1], [0, 2, 0], [5, 1, 1]], expected)
    for text, message in (("1\n2\n", "for 2 rows"), ("1\n2\n3\n4\n", "for 4 rows"), ("0 1 0\n0 1\n1 1 1", "Line 2")):
        with pytest.raises(dv.InputError, match=message):
            files.read_arrays(counts, label_file=write(text, "labels.txt"))


@pytest.mark.parametrize(
    ("cells", "n_bits", "expected"),
    [
        (["0000000000000001", "0000000000000010", "00000000000000ff"], None, [1, 16, 255]),
        (["0", str(2**64 - 1), "-1"], None, [0, 2**64 - 1, 2**64 - 1]),
        (["0x0010", "0x00FF"], None, [16, 255]),
        (["0010", "1111"], None, [2, 15]),
        (["0010", "1111"], 16, [16, 0x1111]),
        (["1234", "5678"], 16, [0x1234, 0x5678]),
        (["1234", "5678"], 64, [1234, 5678]),
    ],
)
def test_codes_keep_their_bits(write, cells, n_bits, expected):
    path = write("name,hash\n" + "".join(f"a.jpg,{cell}\n" for cell in cells))
    assert columns(path, codes="hash", n_bits=n_bits)["code"] == expected


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("between", SEPARATORS)
@pytest.mark.parametrize("delimiter", SEPARATORS)
def test_fields_and_vector_have_separators_of_their_own(write, delimiter, between, header):
    forms = ['"{}"', "[{}]", '"[{}]"', "{{{}}}", "({})", *["{}"] * (delimiter != between)]
    choices = random.Random(delimiter + between)
    for form in forms:
        may_have_commas = between != "," and (delimiter, form) != (",", "{}")
        decimal, width, order = map(choices.choice, (".," if may_have_commas else ".", (2, 3), (1, -1)))
        keys = choices.choice([[7, 8, 9], ["a1", "b", "c"]])
        vectors = [form.format(between.join(map(str, row[:width])).replace(".", decimal)) for row in X]
        rows = [["id", "v"]] * header + list(zip(map(str, keys), vectors, strict=True))
        text = "".join(delimiter.join(row[::order]) + "\n" for row in rows)
        first, _ = files.read(write(text), ids=None if header else "12"[::order][0])
        assert (np.float32(list(first.X)).tolist(), first.ids) == (X[:2, :width].tolist(), keys[:2]), text


@pytest.mark.parametrize(
    ("text", "options", "first", "others"),
    [
        ("id\tvec\n1\t3,0,255\n2\t7,1,0\n", {}, [3, 0, 255], {"id": [1, 2]}),
        ("id,vec\n1,3 0 255\n2,7 1 0\n", {}, [3, 0, 255], {"id": [1, 2]}),
        ("id;vec\n1;0,5,1,25\n", {"decimal": "."}, [0, 5, 1, 25], {"id": [1]}),
        ("id;embedding\n1;0,5\n", {"decimal": "."}, [0, 5], {"id": [1]}),
        ("id;vec\n1;[0,5, 1,25]\n", {}, [0.5, 1.25], {"id": [1]}),
        ("red car\t9.5\t0.5, 1.5, 2\n", {}, [0.5, 1.5, 2], {"1": ["red car"], "2": ["9.5"]}),
        ("a\t9.5\t0.5 1.5 2\n", {}, [0.5, 1.5, 2], {"1": ["a"], "2": ["9.5"]}),
        ("photo 7,0.5,1.5\nphoto 8,0.5,2.5\n", {}, [0.5, 1.5], {"1": ["photo 7", "photo 8"]}),
        ('x0,x1,at\n0.5,1.5,"48.1, 11.5"\n', {}, [0.5, 1.5], {"at": ["48.1, 11.5"]}),
        ('v,tags\n"[0.5,1.5]",3 4 5\n', {}, [0.5, 1.5], {"tags": ["3 4 5"]}),
        ('v,box\n"[0.5,1.5]","[[1, 2], [3, 4]]"\n', {}, [0.5, 1.5], {"box": ["[[1, 2], [3, 4]]"]}),
        ("x0,x1,cite\n0.5,1.5,[1] Li (2020)\n", {}, [0.5, 1.5], {"cite": ["[1] Li (2020)"]}),
        ("n,v\n" + "a 18 b 99 c 28 d,0.5 1.5\n" * 2, {}, [0.5, 1.5], {"n": ["a 18 b 99 c 28 d"] * 2}),
        ('"48.1, 11.5",0.5,1.5\n', {}, [0.5, 1.5], {"1": ["48.1, 11.5"]}),
        ("my name,x0,x1\nphoto 7,0.5,1.5\n", {}, [0.5, 1.5], {"my name": ["photo 7"]}),
        ("photo 7\t[0.5, 1.5]\n", {}, [0.5, 1.5], {"1": ["photo 7"]}),
        ("Road 92 10115 Town;0.5;1.5\n", {}, [0.5, 1.5], {"1": ["Road 92 10115 Town"]}),
        ("a|my name|x0|x1\nb|photo 7|0.5|1.5\n", {}, [0.5, 1.5], {"a": ["b"], "my name": ["photo 7"]}),
        ('"name" "x0" "x1"\n"red car" 0.5 1.5\n', {}, [0.5, 1.5], {"name": ["red car"]}),
        ('"0.5,1.5"\n"2.5,1.5"\n', {}, [0.5, 1.5], {}),
        ("cat 0.5 1.5\ncat 2.5 1.5\n", {}, [0.5, 1.5], {"1": ["cat", "cat"]}),
    ],
)
def test_other_lists_of_numbers_are_told_from_the_vector(write, text, options, first, others):
    assert files.read_arrays(write(text), **options)[0][0].tolist() == first
    assert columns(write(text), **options) == others


@pytest.mark.parametrize("count_line", [True, False])
def test_words_become_keys(write, count_line):
    words = ["the", ",", '"', "#", "1", "nan", "[1", "\xa0", "a\xa0b", ". . .", "total"]
    text = "".join(f"{word} 0.5 {number}.5 -1e-1 \n" for number, word in enumerate(words))
    path = write(f"{len(words)} 3\n" * count_line + text, "words.txt")
    assert files.read_arrays(path)[0].tolist() == np.float32([[0.5, n + 0.5, -0.1] for n in range(11)]).tolist()
    assert columns(path) == {"id": words}
    assert columns(path, labels="1") == {"label": words}


def test_libsvm(write):
    text = "# a comment\n+1 1:0.5 3:0.25 # another\n-1\n\n2,3 2:1e1\n"
    for path in (write(text, "a.txt"), write(bz2.compress(text.encode()), "a.libsvm.bz2")):
        vectors, labels = files.read_arrays(path)
        assert (vectors.tolist(), labels) == ([[0.5, 0, 0.25], [0, 0, 0], [0, 10, 0]], [1, -1, {2, 3}])
    assert files.read_arrays(path, vector="1:4")[0][0].tolist() == [0.5, 0, 0.25, 0]
    path = write("1 qid:7 1:2\n1 qid:7 1:3\n0 qid:8 0:1\n")
    assert files.read_arrays(path, vector="0:1")[0].tolist() == [[0, 2], [0, 3], [1, 0]]
    assert columns(path, vector="0:1", skip="label") == {"qid": [7, 7, 8]}


@pytest.mark.no_pgvector
def test_libsvm_files_of_one_data_set_are_never_shifted(db, tmp_path):
    # Each uses two indices of three, so a guess from each file alone would give them the same width.
    rows = {tmp_path / "train.svm": [[1, 2, 0]], tmp_path / "test.svm": [[0, 2, 3]]}
    train, test = rows
    for first in (0, 1):
        for path, values in rows.items():
            dump_svmlight_file(values, [1], str(path), zero_based=not first)
            assert files.read_arrays(path, vector=f"{first}:{first + 2}")[0].tolist() == values
        if not first:
            with pytest.raises(dv.InputError, match=r"Line 1 of train\.svm has the index 0.*vector=.*0:299"):
                files.read_arrays(train)
    with pytest.raises(dv.InputError, match="has the index 3, but the dimensions end at 2"):
        files.read_arrays(test, vector="1:2")
    db.ingest("t", files.read(train))
    for table, source in (("t", files.read(test)), ("u", chain(files.read(train), files.read(test)))):
        with pytest.raises(dv.InputError, match=r"has 3 dimensions.*highest index.*vector="):
            db.ingest(table, source)


def test_hashes_without_a_header_keep_their_first_row(write):
    hashes = ["936c00936c6c939c", "1234567890123456", "0f7076d9d8267389"]
    for _ in hashes:
        hashes.append(hashes.pop(0))
        path = write("".join(f"{n}.jpg,{text}\n" for n, text in enumerate(hashes)))
        assert columns(path, ids="1", codes="2")["code"] == [int(text, 16) for text in hashes]
        with pytest.raises(dv.InputError, match=r"column 2 looks like hashes.*--codes 2.*no header"):
            columns(path)
    with pytest.raises(dv.InputError, match="no header, so the columns are 1, 2"):
        columns(path, codes="phash")
    with pytest.raises(dv.InputError, match="Line 2 of"):
        columns(write("a.jpg,936c00936c6c939c\nb.jpg,f7076d9d8267389\n"), codes="2")
    assert columns(write("name,phash\na,00000011\nb,10000000\n")) == {"name": ["a", "b"], "code": [3, 128]}


def test_an_error_has_the_rows_number_and_names_its_line(write):
    with pytest.raises(dv.InputError, match=r"^Line 6 of data\.csv holds NaN") as caught:
        files.read_arrays(write(GOOD + "1,nan\n"))
    assert pickle.loads(pickle.dumps(caught.value)).row == 3


def test_json_lines(write):
    rows = [{"ID": 2**62 + 1, "vec": X[0].tolist()}, {"id": 2, "vec": X[1].tolist()}]
    rows.append({"id": 3, "vec": X[2].tolist(), "label": ["a"], "shop": {"n": 1}})
    path = write("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)), "data.jsonl")
    assert np.array_equal(files.read_arrays(path)[0], X)
    assert columns(path) == {"id": [2**62 + 1, 2, 3], "label": [None, None, ["a"]], "shop": [{"n": 1}]}


GOOD = "x0,x1\n0.5,1.5\n\n2.5,0.5\n1.5,0.5\n"
JSON = '{"v": [1, 2]}\n\n{"v": [3, 4]}\n'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", GOOD + "1,oops\n", "Line 6 of a.csv: column 'x1' holds 'oops'"),
        ("a.csv", GOOD + "1,\n", "Line 6 of a.csv: column 'x1' holds ''"),
        ("a.csv", GOOD + "1,nan\n", "Line 6 of a.csv holds NaN"),
        ("a.csv", GOOD + "1,2,3\n", "Line 6 of a.csv has 3 fields"),
        ("a.csv", GOOD + '1,"2\n', "Line 6 of a.csv opens a quote"),
        ("a.csv", 'v\n"[1,2]"\n"[1,2]"\n"[1]"\n', "Line 4 of a.csv has 1 dimensions"),
        ("a.csv", "x0,x1\n0,5,1,5\n2,5,0,5\n", "Line 1 of a.csv has 2 fields|may be an id"),
        ("a.txt", "2 3\n0.5 1.5 2.5\n0.5 1.5 2.5\n", "Line 1 of a.txt has 2 fields"),
        ("a.csv", "x0;x1\n1,234;5\n", "Line 2 of a.csv holds 1,234"),
        ("a.csv", "x0;x1\n0,5;0,5\n0,5;1.234\n", "Line 3 of a.csv.*decimal mark"),
        ("a.csv", "oops,0.5\n0.5,1.5\n", "Line 1 of a.csv may be a header"),
        ("a.csv", "5,0.5,1.5\n6,0.5,1.5\n", "Column 1 holds only whole numbers"),
        ("a.csv", "0.5,1.5,0\n0.5,1.5,0\n", "Column 3 holds only whole numbers"),
        ("a.csv", "3,0,255\n1,7,0\n", "may be an id or a label"),
        ("a.csv", "width,depth,kind\n0.5,1.5,1\n", "Column kind holds only whole numbers"),
        ("a.csv", "x0,x1\ncm,kg\n0.5,1.5\n0.5,1.5\n", "Line 2 of a.csv: column 'x0' holds 'cm'"),
        ("a.csv", "id,x0,x1\n1,0.5,1.5\n2,0.5,1.5\nTotal,1,3\n", "Line 4 of a.csv looks like a spreadsheet's total"),
        ("a.jsonl", '{"embedding": [null, 1]}', "Line 1 of a.jsonl holds"),
        ("a.csv", "0.5,NA,1.5\n0.5,NA,1.5\n", "Line 1 of a.csv: column '2' holds 'NA'"),
        ("a.csv", "0.5,1.5,NA\n0.5,1.5,NA\n0.5,1.5,NA\n0.5,1.5,2.5\n", "Line 1 of a.csv"),
        ("a.csv", "x0,X0\n0.5,1.5\n", "Two columns"),
        ("a.csv", "", "no rows"),
        ("a.csv", "x0,x1\n", "no rows"),
        ("a.csv", "x0,x1,caf\xe9\n".encode("cp1252"), "not text in utf-8"),
        ("a.jsonl", JSON + '{"v": [1, 2', "Line 4 of a.jsonl is not JSON"),
        ("a.jsonl", JSON + '{"w": 1}', "Line 4 of a.jsonl has no vector"),
        ("a.jsonl", JSON + '{"v": [1, null]}', "Line 4 of a.jsonl holds"),
        ("a.csv", 'id,v\n1,"[0.1 0.2 ... 0.8 0.9]"\n', "Line 2 of a.csv .* shortened .*tolist"),
        ("a.csv", 'id,v\n1,"tensor([0.1, ..., 0.9], grad_fn=<Add>)"\n', "Line 2 of a.csv .* shortened"),
        ("a.csv", 'id,v\n1,"[0.1, 0.2, 0.3..."\n', "Line 2 of a.csv .* shortened"),
        ("a.csv", "id;v\n1;0,5,1,25\n", "commas may mark decimals or separate"),
        ("a.csv", "id;embedding\n1;3,4\n", "commas may mark decimals or separate"),
        ("a.csv", "1,7 3 0\n2,5 0 1\n", "may be separated by 'space' or by ','"),
        ("a.csv", "cat 7,3,0\ndog 5,0,1\n", "may be separated by 'space' or by ','"),
        ("a.tsv", "a\t0.5,1.5,2\nb\toops,1.5,2\nc\t0.5,1.5,2\n", "Line 2 of a.tsv holds no vector"),
        ("a.tsv", "a\t0.5,1.5,2\nb\t0.5,1.5,2\nc\t0.5,1.5\n", "Line 3 of a.tsv has 2 dimensions"),
        ("a.vec", "3 2\na 0.5 1.5\nb 0.5 1.5\n", "has 2 words, but its first line states 3"),
        ("a.vec", "3 2\na 0.5 1.5\nb 0.5 1.5\nc 0.5 1.5 2.5\n", "Line 4 of a.vec has 4 fields"),
        ("a.txt", "1 1:0.5\n1 1:0.5\n\n1 1:x\n", "Line 4 of a.txt is not a LIBSVM row"),
        ("a.txt", "1 1:0.5\n1 1:nan\n", "Line 2 of a.txt holds NaN"),
        ("a.txt", "1 1:0.5\n1 2000000000:1\n", "Line 2 of a.txt has the index 2,000,000,000"),
        ("a.xlsx", "", "format of a.xlsx"),
    ],
)
def test_faults_and_doubts_are_named(write, name, text, message):
    with pytest.raises(dv.InputError, match=message):
        files.read_arrays(write(text, name))


def test_an_abandoned_reading_joins_no_thread(tmp_path, monkeypatch):
    # The garbage collector can close it where a join would deadlock.
    (tmp_path / "rows.csv").write_text("a,b\n1.5,2\n3,4\n")
    reading, joined = files.read(tmp_path / "rows.csv"), []
    next(reading)
    monkeypatch.setattr(threading.Thread, "join", lambda thread: joined.append(thread))
    reading.close()
    assert joined == []
