"""Sphinx settings."""

project = "skda"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "write_computation_times": False,
    "download_all_examples": False,
    "within_subsection_order": "FileNameSortKey",
}
html_theme, html_title, html_show_copyright = "furo", "skda", False
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
# Docstrings inherited from scikit-learn point into its own manual.
suppress_warnings = ["ref.ref", "ref.term"]
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False
