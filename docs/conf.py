"""The site of `make docs`. Its source is the whole repository, so that links work in both."""

from ustat_dask import __version__ as release  # noqa: F401

project = "ustat_dask"
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst", "deploy/README.md", "deploy/*/README.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
highlight_language = "none"
myst_heading_anchors = 3
autodoc_default_options = {"members": True}
autodoc_typehints = "none"  # the docstrings say the same in words
autodoc_inherit_docstrings = False
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
html_theme_options = {"page_width": "1200px"}


def _from_a_library(app, what, name, member, skip, options):
    """scikit-learn adds methods to estimators, whose docstrings refer to its own site."""
    return True if str(getattr(member, "__module__", "")).startswith("sklearn") else None


def setup(app):
    app.connect("autodoc-skip-member", _from_a_library)
