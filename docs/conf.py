"""Sphinx settings."""

project = "skda"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "skda", False
myst_heading_anchors = 3
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
# Docstrings inherited from scikit-learn point into its own manual.
suppress_warnings = ["ref.ref", "ref.term"]
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False
