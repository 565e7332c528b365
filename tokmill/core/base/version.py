VERSION = "0.4.0"

# The libraries whose versions can decide a byte of an output.
LIBRARIES = (
    *("gigatoken", "jinja2", "llvmlite", "markupsafe", "msgspec", "numba", "numpy"),
    *("py3langid", "pyarrow", "pyyaml", "regex", "tiktoken", "tokenizers", "xxhash", "zstandard"),
)
WEB_LIBRARIES = ("fastwarc", "resiliparse")  # likewise, where the `web` extra is installed
