import io
import json
import os
import shutil

import numpy as np
import pytest
from drawings import MARKUP, drawing, fill
from PIL import Image

import dvcsh_pg as dv
from dvcsh_pg.cli import main
from dvcsh_pg.images import Collection, index_folder, page, pictures

pytestmark = [pytest.mark.no_pgvector, pytest.mark.usefixtures("token_training")]


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path / "photos", 4)


@pytest.fixture
def collection(db, folder):
    index_folder(db, folder, features="sift")
    return Collection(db)


def encoded(picture, form, **options):
    file = io.BytesIO()
    picture.save(file, form, **options)
    file.seek(0)
    return file


def test_every_kind_of_image_reads_as_a_viewer_shows_it():
    upright = drawing("ellipse", 0).convert("L")
    turned = Image.Exif()
    turned[0x0112] = 6
    hidden = upright.point(lambda value: 0 if value == 255 else value)
    hidden.putalpha(upright.point(lambda value: 0 if value == 255 else 255))
    for file in (
        encoded(upright, "PNG"),
        encoded(upright.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=turned, quality=95),
        encoded(upright.convert("RGB").convert("CMYK"), "JPEG", quality=95),
        encoded(hidden, "PNG"),
        encoded(hidden.convert("RGBA"), "WEBP", lossless=True),
        encoded(upright.convert("P"), "GIF"),
        encoded(Image.fromarray(np.asarray(upright).astype(np.uint16) * 257), "PNG"),
    ):
        picture = pictures.read(file)
        assert picture.mode == "RGB"
        assert np.abs(np.asarray(picture, int) - np.asarray(upright)[..., None]).mean() < 2


@pytest.mark.long
def test_a_new_folder_of_photos_is_learned(db, folder, collection, capfd):
    first = collection.index.status().generation
    (folder / "lines").mkdir()
    for seed in range(6):
        drawing("line", seed).save(folder / "lines" / f"{seed}.png")
    for expected in ("images_idx: trained (the labels have 1 class that the model hardly knows", "0 skipped."):
        with pytest.raises(SystemExit):
            main(["images", "index", str(folder), "--dsn", db.dsn])
        assert expected in capfd.readouterr().out.splitlines()[-1]
    assert collection.index.status().generation > first


def test_a_second_run_handles_only_what_changed(db, folder, monkeypatch):
    (folder / "notes.txt").write_text("no image")
    (folder / "broken.jpg").write_bytes(encoded(drawing("ellipse", 9), "JPEG").read(700))
    (folder / "text.png").write_text("no image")
    os.mkfifo(folder / "pipe.png")
    Image.new("RGB", (1, 500)).save(folder / "blank.png")
    first = index_folder(db, folder, features="sift")
    assert first[:4] == (9, 0, 0, 0) and sorted(first.skipped) == ["broken.jpg", "pipe.png", "text.png"]
    assert dict(db.execute("SELECT label, count(*) FROM images GROUP BY 1")) == {"round": 4, MARKUP: 4, None: 1}

    moved = folder.rename(folder.with_name("moved"))
    for name in ("broken.jpg", "pipe.png", "text.png", "round/0.png"):
        (moved / name).unlink()
    drawing("rectangle", 20).save(moved / "round/1.png")
    drawing("ellipse", 21).save(moved / "round/new.png")
    opened, read = [], pictures.read
    monkeypatch.setattr(pictures, "read", lambda file: opened.append(file.name) or read(file))
    assert index_folder(db, moved) == (1, 1, 1, 7, {})
    assert opened == ["1.png", "new.png"]
    for name in ("round/1.png", "round/new.png"):
        assert Collection(db).search(moved / name, 1) == [(name, "round", pytest.approx(0, abs=1e-5))]


def test_nothing_is_replaced_by_mistake(db, collection, folder, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    with pytest.raises(dv.InputError, match="no images"):
        index_folder(db, other)
    drawing("ellipse", 0).save(other / "only.png")
    with pytest.raises(dv.InputError, match="holds the images of"):
        index_folder(db, other)
    with pytest.raises(dv.InputError, match="features from sift"):
        index_folder(db, folder, features="facebook/dinov2-small")
    db.execute("CREATE TABLE mine (id integer)")
    with pytest.raises(dv.InputError, match="something else"):
        index_folder(db, folder, "mine", features="sift", fresh=True)
    assert db.execute("SELECT count(*) FROM images") == [(8,)]
    assert index_folder(db, other, fresh=True) == (1, 0, 0, 0, {})
    assert [match.path for match in Collection(db).search(other / "only.png")] == ["only.png"]


def test_a_single_subfolder_is_enough(db, folder):
    shutil.rmtree(folder / MARKUP)
    index_folder(db, folder, features="sift")
    assert Collection(db).search(folder / "round/2.png", 1)[0].path == "round/2.png"


def test_the_commands(dsn, folder, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as end:
            main(["images", *map(str, arguments), "--dsn", dsn])
        return end.value.code, *capsys.readouterr()

    (folder / "bad.png").touch()
    assert "No images are indexed" in run("search", folder / "round/2.png")[2]
    status, out, err = run("index", folder, "--features", "sift")
    assert (status, out) == (0, "Images: 8 added, 0 updated, 0 removed, 0 unchanged, 1 skipped.\n")
    assert "Skipped bad.png" in err
    found = json.loads(run("search", folder / "round/2.png", "-k", 3, "--json")[1])
    assert len(found) == 3 and found[0]["path"] == "round/2.png"
    status, _, err = run("search", folder / "bad.png")
    assert status == 1 and "bad.png. It is not an image" in err


def test_the_page_serves_only_indexed_files_and_only_to_loopback(collection, folder, monkeypatch):
    monkeypatch.setattr(page, "MAX_UPLOAD_BYTES", 1 << 20)
    client = page.make_app(collection).test_client()

    def thumbnail(path, **options):
        return client.get("/thumbnail", query_string={"path": path}, **options)

    outside = shutil.copy(folder / "round/0.png", folder.parent / "outside.png")
    shutil.copy(outside, folder / "later.png")
    (folder / "round/1.png").unlink()
    (folder / "round/1.png").symlink_to(outside)
    assert Image.open(io.BytesIO(thumbnail(f"{MARKUP}/0.png").data)).size == (96, 64)
    for path in ("../outside.png", str(outside), "later.png", "round/1.png", "round/../round/0.png", ""):
        assert thumbnail(path).status_code == 404
    assert thumbnail("round/0.png\0").status_code == 400
    assert thumbnail("round/0.png", headers={"Host": "photos.example"}).status_code == 400
    assert client.post("/search", data=outside.read_bytes()).json[0]["path"] == "round/0.png"
    assert client.post("/search", data=b"no image").status_code == 400
    assert client.post("/search", data=bytes(2 << 20)).status_code == 413
    assert client.get("/similar?path=nowhere").status_code == 400


@pytest.mark.long
def test_a_collection_follows_a_fresh_start(db, collection, folder):
    assert collection.search(folder / "round/2.png")[0].path == "round/2.png"
    for seed in range(4):
        drawing("ellipse", 30 + seed).save(folder / f"round/{seed}.png")
    index_folder(db, folder, fresh=True)
    assert collection.search(folder / "round/2.png") == Collection(db).search(folder / "round/2.png")
    assert collection.extractor.state == collection.settings.state


@pytest.mark.long
def test_a_collection_follows_an_index_that_was_made_again(db, collection, folder):
    collection.search(folder / "round/2.png")
    db.index("images_idx").drop()
    for read in (lambda: collection.search(folder / "round/2.png"), lambda: collection.similar("round/2.png")):
        with pytest.raises(dv.InputError, match="not indexed yet"):
            read()
    (folder / "round").rename(folder / "oval")
    drawing("ellipse", 30).save(folder / "oval/new.png")
    index_folder(db, folder)
    assert collection.search(folder / "oval/2.png") == Collection(db).search(folder / "oval/2.png")


@pytest.mark.long
def test_a_fresh_start_in_the_middle_of_a_search(db, collection, folder, monkeypatch):
    vectors = collection.extractor.vectors

    def then_start_over(batch):
        drawing("ellipse", 30).save(folder / "round/0.png")
        index_folder(db, folder, fresh=True)
        return vectors(batch)

    monkeypatch.setattr(collection.extractor, "vectors", then_start_over)
    assert collection.search(folder / "round/2.png") == Collection(db).search(folder / "round/2.png")


def test_a_collection_follows_its_folder(db, collection, folder):
    assert collection.file("round/2.png") == folder / "round/2.png"
    moved = folder.rename(folder.with_name("moved"))
    assert collection.file("round/2.png") is None
    index_folder(db, moved)
    assert collection.file("round/2.png") == moved / "round/2.png"


def test_too_many_pixels_are_refused_with_the_limit(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)
    with pytest.raises(dv.InputError, match="more than 2 million pixels"):
        pictures.read(encoded(Image.new("1", (2000, 2000)), "PNG"))


@pytest.mark.tools
@pytest.mark.parametrize("family", ["Dinov2", "ViT"])
def test_a_network_is_recorded_and_gives_the_same_vectors_when_loaded_again(db, folder, tmp_path, family):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    # ViT's classifier checkpoint has no pooling layer.
    tiny = getattr(transformers, f"{family}ForImageClassification")(getattr(transformers, f"{family}Config")(**sizes))
    tiny.save_pretrained(tmp_path / "network")
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (tmp_path / "network/preprocessor_config.json").write_text(json.dumps(processor))
    Image.new("RGB", (900, 1), "red").save(folder / "strip.png")

    assert index_folder(db, folder, features=str(tmp_path / "network")).added == 9
    [(stored,)] = db.execute("SELECT embedding FROM images WHERE id = 'round/1.png'")
    collection = Collection(db)
    assert collection.extractor.vectors([pictures.read(folder / "round/1.png")])[0] == pytest.approx(stored, abs=1e-4)
    assert ("round/1.png", "round", pytest.approx(0, abs=1e-4)) in collection.search(folder / "round/1.png")
    with pytest.raises(dv.InputError, match="Cannot load"):
        index_folder(db, folder, features=str(folder), fresh=True)
    assert db.execute("SELECT count(*) FROM images") == [(9,)]
