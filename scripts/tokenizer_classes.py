"""Write tokmill/core/encode/tokenizer_classes.json: what `transformers` knows of a model that its folder does not say.

Run it after a change of the pinned `transformers`: python scripts/tokenizer_classes.py
"""

import inspect
import json
from pathlib import Path
from typing import Any

TABLE = Path(__file__).parent.parent / "tokmill/core/encode/tokenizer_classes.json"


def table() -> dict[str, Any]:
    import transformers
    from transformers.models.auto import tokenization_auto as auto

    generic = "TokenizersBackend"
    # Mistral's own library is optional, and without it these model types get the generic class.
    by_type = {
        kind: name.removesuffix("Fast").replace("MistralCommonBackend", generic)
        for kind, name in sorted(auto.TOKENIZER_MAPPING_NAMES.items())
        if name
    }
    names = [generic, *(name for name in sorted(dir(transformers)) if name.endswith("Tokenizer"))]
    found = {name: getattr(transformers, name) for name in names}
    # The other classes read no tokenizer.json.
    classes = {name: _defaults(kind) for name, kind in found.items() if issubclass(kind, found[generic])}
    return {
        "classes": classes,
        "model_types": {kind: name for kind, name in by_type.items() if name in classes},
        "misnamed_types": sorted(auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS),
    }


def _defaults(kind: Any) -> dict[str, Any]:
    defaults = {"model_input_names": kind.model_input_names, "padding_side": kind.padding_side}
    for ancestor in reversed(kind.__mro__):
        for name, parameter in inspect.signature(ancestor.__init__).parameters.items():
            if name.endswith("_token") and type(parameter.default).__name__ in ("str", "AddedToken"):
                defaults[name] = str(parameter.default)
    return defaults


if __name__ == "__main__":
    parts = (f"{json.dumps(key)}: {json.dumps(part, ensure_ascii=False)}" for key, part in table().items())
    TABLE.write_text("{\n" + ",\n".join(parts).replace("}, ", "},\n") + "\n}\n", "utf-8")
