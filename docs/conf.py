"""The manual as a site. From the repository's root: ``sphinx-build -W -c docs . site``.

Its source is the whole repository, so that one link works both there and in the site.
"""

import re

project = "ogive"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "examples/README.md"]
default_role = "code"
highlight_language = "none"
html_theme = "furo"
html_title = "ogive"
html_show_copyright = False
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, _MetadataRequester, ClassifierMixin, RegressorMixin, "
    "BaseException, tuple",
}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True


def setup(app):
    # scikit-learn adds these to each estimator, with links into its own manual.
    def is_routing(app, what, name, *_):
        return True if re.fullmatch(r"set_\w+_request", name) else None

    app.connect("autodoc-skip-member", is_routing)
