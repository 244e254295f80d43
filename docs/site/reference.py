"""A Sphinx extension that writes the reference's pages, and links the manual to them.

It writes one page of autodoc directives into docs/reference/ for each public module and each main
class. autosummary's own templates would not do: they document an object again under each of its
names, and cannot tell which classes users call.
"""

import inspect
import re
import shutil
import textwrap
from collections import defaultdict
from enum import Enum
from pathlib import Path

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.ext.autodoc.mock import mock
from sphinx.ext.napoleon.docstring import NumpyDocstring

from docs.site.public_names import PublicName, is_called_by_users, public_names

FOLDER = "reference"
# Code such as `cl.sum`, `cl.sum(x)` or `Engine.submit`.
MENTION = re.compile(r"(?P<package>cl\.|cuelist\.)?(?P<name>[\w.]+)(\(.*\))?")
# A Markdown link that leaves docs/.
LINK_TO_REPOSITORY = re.compile(r"(?<!!)\[(?P<text>[^][]+)\]\((?P<path>\.\./[^)#\s]*)[^)]*\)")


def setup(app: Sphinx) -> None:
    with mock(app.config.autodoc_mock_imports):
        entries = public_names()
    known = {entry.full_name for entry in entries}
    app.connect("builder-inited", lambda app: write_pages(Path(app.srcdir, FOLDER), entries))
    app.connect("source-read", adapt_links_to_repository)
    app.connect("doctree-read", lambda app, tree: link_mentions(tree, app.env.docname, known))


def write_pages(folder: Path, entries: list[PublicName]) -> None:
    pages: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        if not any(entry.owner == other.full_name and other.is_class for other in entries):
            pages[page_of(entry)].append(directive(entry, entries))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for title, directives in pages.items():
        (folder / f"{title}.rst").write_text(page(title, directives), "utf-8")
    titles = sorted(pages, key=lambda title: ("." in title, title != "cuelist", title))
    contents = ".. toctree::\n   :maxdepth: 1\n\n" + "".join(f"   {title}\n" for title in titles)
    (folder / "index.rst").write_text(page("Every name in full", [contents]), "utf-8")


def page(title: str, directives: list[str]) -> str:
    return "\n".join([title, "=" * len(title), "", *directives])


def page_of(entry: PublicName) -> str:
    """A class of the package itself has a page of its own. All else is on its module's page."""
    if inspect.ismodule(entry.value):
        return entry.name
    if entry.is_class and entry.owner.count(".") != 1:
        return "Errors" if issubclass(entry.value, Exception) else entry.value.__name__
    return entry.owner


def directive(entry: PublicName, entries: list[PublicName], *, is_member: bool = False) -> str:
    """The reStructuredText that documents one name, with its members if it is a class."""
    value = entry.value
    if inspect.ismodule(value):
        return f".. automodule:: {entry.name}\n"
    start = "" if is_member else f".. currentmodule:: {entry.owner}\n\n"
    if entry.is_numpys:
        return f"{start}.. py:data:: {entry.name}\n\n   NumPy's own ``{entry.name}``.\n"
    if entry.is_indexed:
        text = textwrap.indent(str(NumpyDocstring(inspect.getdoc(value) or "")), "   ")
        return f"{start}.. py:data:: {entry.name}\n\n{text}\n"
    if entry.is_constant:
        return f"{start}.. py:data:: {entry.name}\n   :value: {value!r}\n"
    kind = "class" if entry.is_class else "method" if is_member else "function"
    if entry.alias_of:
        note = f"The same as `{entry.alias_of}`."
        parameters = "" if entry.is_class else "(...)"
        return f"{start}.. py:{kind}:: {entry.name}{parameters}\n\n   {note}\n"
    if not entry.is_class:
        return (
            f"{start}.. auto{'property' if isinstance(value, property) else kind}:: {entry.name}\n"
        )
    members = [directive(x, entries, is_member=True) for x in entries if x.owner == entry.full_name]
    if issubclass(value, Enum):
        members += [f".. py:attribute:: {x.name}\n   :value: {x.value!r}\n" for x in value]
    signature = "" if is_called_by_users(value) else "()"
    body = textwrap.indent("\n".join(members), "   ")
    return f"{start}.. autoclass:: {entry.name}{signature}\n\n{body}"


def link_mentions(tree: nodes.document, page_name: str, known: set[str]) -> None:
    """Turns code that names something public into a link to its documentation.

    A bare word such as `sum` may mean something else, so it counts only in the list of names.
    """
    for code in list(tree.findall(nodes.literal)):
        found = MENTION.fullmatch(code.astext())
        if not found or isinstance(code.parent, pending_xref | nodes.reference | nodes.title):
            continue
        name = found["name"]
        is_clear = found["package"] or "." in name or name[0].isupper() or page_name == "api"
        if is_clear and f"cuelist.{name}" in known:
            link = pending_xref(refdomain="py", reftype="obj", reftarget=f"cuelist.{name}")
            code.replace_self(link)
            link += code


def adapt_links_to_repository(app: Sphinx, page_name: str, source: list[str]) -> None:
    """MyST copies a linked file into the site, but cannot do so for a folder or a Markdown file.

    The README becomes the site's front page, and links to the others become plain text. A link to
    a file that does not exist is left alone, so that it fails the build.
    """

    def adapted(link: re.Match[str]) -> str:
        target = Path(app.srcdir, link["path"])
        if link["path"] == "../README.md":
            return f"[{link['text']}](index.md)"
        is_markdown = target.suffix == ".md" and target.is_file()
        return link["text"] if target.is_dir() or is_markdown else link[0]

    source[0] = LINK_TO_REPOSITORY.sub(adapted, source[0])
