"""The report, in a browser as narrow as a phone."""

import numpy as np
import pytest
from browser import expect, open_tab

from dvcsh_pg.evaluate import Experiment, render_report
from dvcsh_pg.evaluate.methods import DEFAULT_METHODS, YARDSTICKS, chosen_methods

pytestmark = pytest.mark.tools

Y = np.arange(240) % 8
X = (np.random.default_rng(0).standard_normal((240, 8)) + 3 * np.eye(8)[Y]).astype(np.float32)

# The texts that stick out of the window, of their figure or of a box that scrolls, or are too small to read.
UNREADABLE = """() => [...document.querySelectorAll("figcaption, text, p, li, h1, h2, th, td")].filter((element) => {
    const box = element.getBoundingClientRect();
    const frame = (element.closest("svg, .scroll") ?? document.documentElement).getBoundingClientRect();
    const isCut = box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1;
    const { a, b } = element.getScreenCTM?.() ?? { a: 1, b: 0 };
    return box.width && (isCut || parseFloat(getComputedStyle(element).fontSize) * Math.hypot(a, b) < 8.5);
}).map((element) => element.textContent)"""


@pytest.fixture(scope="module")
def tab():
    with open_tab(viewport={"width": 390, "height": 800}) as tab:
        yield tab


@pytest.fixture(scope="module")
def trial():
    """A real trial, as a pattern for made-up ones. Its times are fixed, and as wide in print as real ones get."""
    real = next(trial for trial in Experiment(X, Y, ["lsh"], bits=[8]).trials() if trial["method"] == "lsh")
    return real | {"fit_seconds": 0.00042, "encode_microseconds": 1234.5}


@pytest.fixture
def show(tab, trial):
    """Shows the report of two runs that gave these (plain, weighted) mAPs. A method with None failed."""

    def show(maps):
        trials, rng = [], np.random.default_rng(0)
        for method, scores in (maps | dict.fromkeys(YARDSTICKS, (0.5, 0.5))).items():
            lengths = [None] if method in YARDSTICKS else [16, 32, 64]
            keys = [("seen", n_bits) for n_bits in lengths] + [("unseen", lengths[-1])]
            outcome = dict(zip(("map", "weighted_map"), scores, strict=True)) if scores else {"error": "Refused."}
            for name in {"map", "weighted_map"} & set(outcome):
                outcome[f"{name}_by_group"] = outcome[name] + rng.permutation(np.linspace(-0.1, 0.1, 30))
            outcome |= {"method": method, "supervised": method not in ("lsh", "itq", "msidx")}
            made = trial | outcome
            if method in (*YARDSTICKS, "msidx"):
                made = {name: value for name, value in made.items() if not name.startswith("weighted_")}
            trials += [made | {"run": run, "classes": c, "n_bits": n} for run in (1, 2) for c, n in keys]
        tab.set_content(render_report(Experiment(X, Y, maps, name="a_long_file_name_" * 4).results(trials)))

    return show


def bold_methods(tab, table):
    return [name.strip() for name in tab.locator(f"#{table} tr:has(.best) th").all_text_contents()]


def test_the_first_table_shows_what_the_recommendation_rests_on(tab, show):
    show({"sdh": (0.8, 0.8), "ksh": (0.7, 0.9)})
    expect(tab.locator("#recommendation h2")).to_have_text("Use KSH with 16 bits.")
    expect(tab.locator("#recommendation")).to_contain_text("weighted mAP of 0.900")
    expect(tab.locator("table").first).to_have_id("weighted-map")
    expect(tab.locator("#weighted-map .best")).to_have_text(["0.900 ± 0.000"] * 3)
    assert (bold_methods(tab, "weighted-map"), bold_methods(tab, "map")) == (["KSH"], ["SDH"])


def test_there_is_no_winner_and_no_verdict_within_the_noise(tab, show):
    show({"dvcsh-paper": (0.8, 0.8), "dvcsh-paper-sh": (0.79, 0.79), "itq": (0.4, 0.4)})
    expect(tab.locator("#recommendation h2")).to_have_text("No method is clearly best at 16 bits.")
    for table in ("weighted-map", "map", "unseen-map"):
        assert bold_methods(tab, table) == ["DVC-SH (paper)", "SH"]
    expect(tab.locator("#claims tr", has_text="beats SH").locator(".verdict")).to_have_text("unclear")


def test_no_method_is_named_that_was_not_run(tab, show):
    show({"dvcsh-paper": (0.8, 0.8), "lsh": (0.3, 0.3), "sdh": (0.4, 0.4)})
    held = tab.locator("#claims tr:has(.held) th")
    expect(held).to_have_text(["DVC-SH beats LSH.", "DVC-SH leads SDH by 8.5% or more."])
    for name in ("MSIDX", "SHL", "KSH", "MLH", "FastH"):
        expect(tab.locator("main")).not_to_contain_text(name)


@pytest.mark.parametrize(
    ("maps", "figures"),
    [
        ({"sdh": (0.8, 0.8)}, ["supervised", "curves", "unseen"]),
        ({"dvcsh": (0.9, 0.9), "sdh": (0.8, 0.8), "lsh": None}, ["supervised", "curves", "unseen"]),
        ({"lsh": (0.3, 0.3)}, ["unsupervised", "curves", "unseen"]),
        ({"dvcsh": (0.9, 0.9)}, ["lengths", "curves", "unseen"]),
        ({"lsh": None}, []),
    ],
)
def test_no_figure_is_empty(tab, show, maps, figures):
    show(maps)
    assert [plot.get_attribute("id") for plot in tab.locator(".plot").all()] == [*figures, "dvc", "distributions"]


@pytest.mark.parametrize("methods", [DEFAULT_METHODS, chosen_methods(["all"])], ids=["default", "all"])
def test_nothing_is_cut_off_on_a_phone(tab, show, methods):
    show(dict.fromkeys(methods, (0.99, 0.99)))
    expect(tab.locator("#curves text", has_text="Classifier")).to_be_visible()
    assert tab.evaluate(UNREADABLE) == []
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
