"""Sphinx's settings. `make docs` builds the site from the pages in docs/ and the docstrings."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

import cuelist

project = "cuelist"
release = cuelist.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "docs.site.reference"]
exclude_patterns = ["site"]

myst_heading_anchors = 4  # links to headings work as they do on GitHub

default_role = "py:obj"
add_module_names = False
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"
autodoc_preserve_defaults = True
# So that the build needs no other extra. The backend registers operators with PyTorch on import.
autodoc_mock_imports = ["cuelist._torch", "dask", "distributed", "torch", "zict"]
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"cuelist {release}"
html_copy_source = False
html_show_copyright = False
