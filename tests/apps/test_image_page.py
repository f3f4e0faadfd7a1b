"""The image search page, in a browser."""

import re
import shutil
import threading

import pytest
from browser import expect, open_tab
from drawings import MARKUP, drawing, fill

from dvcsh_pg.images import Collection, index_folder, page

pytestmark = [pytest.mark.tools, pytest.mark.no_pgvector]

DROP = """([bytes, name]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture
def folder(db, tmp_path):
    root = fill(tmp_path / "photos", 12)
    index_folder(db, root, features="sift")
    return root


@pytest.fixture
def tab(db, folder, monkeypatch):
    """The start page, in a window that shows only a few of its pictures at a time."""
    monkeypatch.setattr(page, "MAX_UPLOAD_BYTES", 1 << 20)
    with page.make_server(Collection(db), 0) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with open_tab(viewport={"width": 390, "height": 600}, base_url=server.url) as tab:
                tab.goto("./")
                expect(tab.locator("#results a")).to_have_count(24)
                yield tab
        finally:
            server.shutdown()


def expect_message(tab, text):
    expect(tab.get_by_role("status")).to_contain_text(text)


def upload(tab, file):
    tab.set_input_files("#file", file)
    expect_message(tab, f"Most like {file.name}.")


def click(tab, place):
    link = tab.locator("#results a").nth(place)
    path = link.get_attribute("title")
    link.click()
    expect_message(tab, f"Most like {path}.")


def seen(tab):
    """The pictures on the page, and how far it is scrolled."""
    return tab.evaluate("[[...document.querySelectorAll('#results a')].map((link) => link.title), scrollY]")


def scroll_to(tab, place):
    tab.locator("#results a").nth(place).scroll_into_view_if_needed()
    paths, position = seen(tab)
    assert position > 500
    return [paths, position]


def expect_again(tab, caption, before):
    expect_message(tab, caption)
    tab.wait_for_function("(position) => scrollY === position", arg=before[1], timeout=5000)
    assert seen(tab) == before


def expect_matches(tab, matches):
    assert seen(tab)[0] == [match.path for match in matches]
    assert tab.locator("#results .label").all_text_contents() == [match.label for match in matches]
    distances = [float(text) for text in tab.locator("#results .distance").all_text_contents()]
    assert distances == pytest.approx([match.distance for match in matches], abs=1e-3)


def expect_thumbnails(tab, width=96):
    for image in tab.locator("#results img").all():
        expect(image).to_have_js_property("naturalWidth", width)


def test_clicking_and_dropping_search(tab, db, folder):
    tab.get_by_title(f"{MARKUP}/2.png").click()
    expect_message(tab, f"{MARKUP}/2.png")
    expect_matches(tab, Collection(db).similar(f"{MARKUP}/2.png", 30))
    expect_thumbnails(tab)
    expect(tab.locator("#query")).to_have_js_property("naturalWidth", 96)
    tab.evaluate(DROP, [list((folder / "round/3.png").read_bytes()), "dropped.png"])
    expect_message(tab, "dropped.png")
    expect_matches(tab, Collection(db).search(folder / "round/3.png", 30))


def test_back_and_forward_bring_back_the_pictures_and_the_scroll_position(tab, folder):
    start = scroll_to(tab, 15)
    upload(tab, folder / "round/3.png")
    assert seen(tab)[1] == 0
    uploaded = scroll_to(tab, 23)
    click(tab, 23)
    assert seen(tab)[1] == 0
    clicked = scroll_to(tab, 10)

    tab.go_back()
    expect_again(tab, "Most like 3.png", uploaded)
    expect(tab.locator("#query")).to_have_js_property("naturalWidth", 256)
    tab.go_back()
    expect_again(tab, "Some of the indexed", start)
    tab.go_forward()
    expect_again(tab, "Most like 3.png", uploaded)
    tab.reload()
    expect_again(tab, "Most like 3.png", uploaded)
    tab.go_forward()
    expect_again(tab, uploaded[0][23], clicked)

    tab.goto("about:blank")
    tab.go_back()
    expect_again(tab, uploaded[0][23], clicked)


def test_an_error_is_in_plain_words_and_changes_nothing_else(tab, db, folder):
    upload(tab, folder / "round/3.png")
    before, entries = scroll_to(tab, 15), tab.evaluate("history.length")

    def expect_error(message):
        expect(tab.locator("#error")).to_contain_text(message)
        expect(tab.locator("#error")).to_be_in_viewport(ratio=1)
        expect(tab.locator("#query")).to_be_visible()
        expect_again(tab, "Most like 3.png", before)
        assert tab.evaluate("history.length") == entries

    for content, message in [
        (b"", "This file is empty."),
        (bytes(2 << 20), "This file is too large. A photo may have at most 1 MB."),
        (b"some words", "It is not an image"),
    ]:
        tab.set_input_files("#file", {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": content})
        expect_error(message)
    db.execute("DELETE FROM images WHERE id = $1", before[0][15])
    tab.locator("#results a").nth(15).click()
    expect_error(f"There is no photo '{before[0][15]}'")
    tab.route("**/similar?*", lambda route: route.abort())
    tab.locator("#results a").nth(15).click()
    expect_error("The server gave no answer.")

    upload(tab, folder / "round/4.png")
    expect(tab.locator("#error")).to_be_hidden()


def test_a_link_to_no_photo_still_shows_pictures(tab):
    before = seen(tab)
    tab.goto("./#path=nowhere.png")
    expect_message(tab, "There is no photo 'nowhere.png'")
    assert seen(tab) == before
    tab.reload()
    expect_message(tab, "There is no photo 'nowhere.png'")
    expect(tab.locator("#results a")).to_have_count(24)


def test_errors_have_enough_contrast(tab):
    def luminance(name):
        """As WCAG 2 defines it."""
        colour = tab.locator("#error").evaluate("(element, name) => getComputedStyle(element)[name]", name)
        channels = [int(part) / 255 for part in re.fullmatch(r"rgb\((\d+), (\d+), (\d+)\)", colour).groups()]
        red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    tab.evaluate(DROP, [[], "empty.png"])
    expect_message(tab, "empty")
    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        text, ground = luminance("color"), luminance("backgroundColor")
        assert (text > ground) == (scheme == "dark")
        assert (max(text, ground) + 0.05) / (min(text, ground) + 0.05) >= 7


def test_a_running_page_follows_a_fresh_start(tab, db, folder):
    upload(tab, folder / "round/3.png")
    for seed, file in enumerate(sorted(folder.glob("*/*.png"))):
        drawing("ellipse", 100 + seed).resize((120, 80)).save(file)
    index_folder(db, folder, fresh=True)
    upload(tab, folder / "round/4.png")
    expect_matches(tab, Collection(db).search(folder / "round/4.png", 30))
    expect_thumbnails(tab, 120)


def test_a_running_page_says_that_photos_are_missing_and_follows_the_folder(tab, db, folder):
    expect_thumbnails(tab)
    missing = tab.get_by_text("Not found").filter(visible=True)
    moved = shutil.move(folder, folder.with_name("moved"))
    click(tab, 0)
    expect_message(tab, f"The folder {folder} is no longer there.")
    expect(missing).to_have_count(23)
    expect(tab.locator("img").filter(visible=True)).to_have_count(0)

    index_folder(db, moved)
    tab.reload()
    expect(tab.locator("#results a")).to_have_count(23)
    expect_thumbnails(tab)
    expect(tab.locator("#error")).to_be_hidden()

    (moved / seen(tab)[0][1]).unlink()
    click(tab, 0)
    expect_message(tab, "Some photos have changed or gone")
    expect(missing).to_have_count(1)
