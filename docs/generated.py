"""The MkDocs hook that makes the site's pages which would go stale if they were written by hand.

They are the home page (the README), the commands' help, the API reference, and a page for each
script that the manual links to. Links are written for the repository, and bent here for the site.
"""

import inspect
import posixpath
import re
from collections import defaultdict
from pathlib import Path

import click
import jupytext
from mkdocs.structure.files import File

import ift
from ift.cli import main

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"(?<=\]\()(?![a-z]+:|#)[^)#\s]+(?=[)#])")
SUBJECTS = {
    "spaces": "Spaces and fields",
    "field": "Spaces and fields",
    "operators": "Operators",
    "inference": "Inference",
    "sampling": "Nested sampling",
    "io": "Files and pictures",
    "plotting": "Files and pictures",
}


def on_files(files, config):
    pages = {"index.md": (ROOT / "README.md").read_text("utf-8")}
    pages |= {"commands.md": commands(), "api.md": reference()}
    written = {file.src_uri: file.content_string for file in files.documentation_pages()}
    for name, text in (pages | written).items():
        for target in LINK.findall(text):
            if (path := in_repository(name, target)).endswith(".py") and (ROOT / path).is_file():
                pages[site_path(path)] = script(ROOT / path)
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    name = page.file.src_uri
    if name.startswith("source/"):
        return markdown
    # In a table's code, GitHub needs a bar escaped, and MkDocs would show the backslash.
    markdown = re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
    return LINK.sub(lambda link: site_path(in_repository(name, link[0])), markdown)


def in_repository(page, target):
    """The path from the repository's root to what a link on this page names."""
    return posixpath.normpath(target if page == "index.md" else f"docs/{target}")


def site_path(path):
    if path.endswith(".py"):
        return f"source/{path.removesuffix('.py')}.md"
    return "index.md" if path == "README.md" else path.removeprefix("docs/")


def script(path):
    """A lesson as its text and cells, and any other script as a listing."""
    text = path.read_text("utf-8")
    if not text.startswith("# %%"):
        return f"# {path.relative_to(ROOT).as_posix()}\n\n```python\n{text}```\n"
    return "\n\n".join(
        cell.source if cell.cell_type == "markdown" else f"```python\n{cell.source}\n```"
        for cell in jupytext.reads(text, "py:percent").cells
    )


def commands():
    parts = ["# Command line", "This is what `ift COMMAND --help` prints."]
    for name, command in sorted(main.commands.items()):
        context = click.Context(command, info_name=f"ift {name}", terminal_width=90)
        parts += [f"## ift {name}", f"```text\n{command.get_help(context)}\n```"]
    return "\n\n".join(parts)


def reference():
    sections = defaultdict(list, {subject: [] for subject in SUBJECTS.values()})
    for name in [*ift.__all__, "testing"]:
        thing = getattr(ift, name)
        home = inspect.getmodule(thing).__name__
        path = home if inspect.ismodule(thing) else f"{home}.{thing.__qualname__}"
        sections[SUBJECTS.get(home.split(".")[1], "Utilities")].append(f"::: {path}")
    parts = ["# API reference", "Each name on this page is an attribute of `ift`."]
    for subject, entries in sections.items():
        parts += [f"## {subject}", *entries]
    return "\n\n".join(parts)
