"""The project's Markdown pages, taken apart."""

import re
import shlex

from support import ROOT

PAGES = sorted(
    [*ROOT.glob("*.md"), *(page for top in ROOT.glob("[a-z]*/") for page in top.rglob("*.md"))], key=str
)
_BLOCK = re.compile(r"(?ms)^( *)```(\w*)\n(.*?)^\1```")


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, *languages):
    found = _BLOCK.findall((ROOT / page).read_text())
    return [re.sub(f"(?m)^{indent}", "", code) for indent, language, code in found if language in languages]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def shell_lines(page):
    scripts = (block.replace("\\\n", " ") for block in blocks(page, "sh", "bash", "shell"))
    return [line for script in scripts for line in script.splitlines()]


def commands(page):
    """The arguments of each `tensorgate` command, in a block or within a sentence."""
    spans = [span.replace("\\|", "/") for span in re.findall(r"`([^`]+)`", prose(page))]
    for line in (*shell_lines(page), *spans):
        if match := re.match(r"""(?:\w+=\S+ +)*(?:\S*bin/)?tensorgate +((?:[^|&;>'"]|'.*?'|".*?")+)""", line):
            yield [word.strip("[]") for word in shlex.split(match[1], comments=True)]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ +(.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
