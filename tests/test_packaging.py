"""What the package declares that it needs, and what it tells users to install."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import dvcsh_pg as dv
from dvcsh_pg.extras import require

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {name: lines for name, lines in PROJECT["optional-dependencies"].items() if not name.startswith("dev")}


def names(lines):
    """The packages that these requirements name, with our own extras spelt out."""
    found = set()
    for requirement in map(Requirement, lines):
        if requirement.name == "dvcsh_pg":
            found |= names(line for extra in requirement.extras for line in EXTRAS[extra])
        else:
            found.add(canonicalize_name(requirement.name))
    return found


def suggested_command(extra):
    with pytest.raises(dv.Error, match=f"package absent, from the extra '{extra}'") as caught:
        require("absent", extra)
    return shlex.split(caught.value.hint.removeprefix("Install it with: "))


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_gives_a_command_for_its_requirements(extra, monkeypatch):
    monkeypatch.setattr("dvcsh_pg.extras.find_spec", lambda name: True)
    command = suggested_command(extra)
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    assert names(command[4:]) == names(EXTRAS[extra])
    assert not any("dvcsh" in word for word in command[4:])


def test_an_environment_without_pip_gets_a_command_for_uv(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert suggested_command("report")[:5] == ["uv", "pip", "install", "--python", sys.executable]


def test_the_docs_install_from_the_clone_and_name_real_extras():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("docs/examples/*.py")]:
        text = page.read_text()
        assert not re.search(r"pip install [^#\n]*dvcsh[-_]pg", text), page
        for listed in re.findall(r"install '\.\[(.*?)\]'", text):
            assert set(listed.split(",")) <= set(PROJECT["optional-dependencies"]), page


def test_every_requirement_has_a_lower_bound():
    lines = [*PROJECT["dependencies"], *(line for lines in EXTRAS.values() for line in lines)]
    assert [line for line in lines if ">=" not in line and not line.startswith("dvcsh_pg")] == []
