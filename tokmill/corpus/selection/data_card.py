"""What `tokmill card` says of the tokens that a model is trained on."""

from tokmill.core.base.job import CardPart
from tokmill.core.base.markdown import code, table
from tokmill.core.read.files import SPLITS
from tokmill.core.store.manifest import Manifest


def mixture_card_part(folder: str, manifest: Manifest, share_of: str = "train") -> CardPart:
    """Describe each split's tokens, and each source's share of `share_of`."""
    metrics = manifest["metrics"]
    splits = ", ".join(f"{metrics[name]['tokens']:,} in {name}" for name in SPLITS if name in metrics)
    rows = [
        [code(name), f"{n['share'] or 0:.2%}", f"{n['tokens']:,}", f"{n['documents']:,}", f"{n['epochs'] or 0:.2f}"]
        for name, n in metrics.get("sources", {}).items()
    ]
    shares = [table(["Source", f"Share of {share_of}", "Tokens", "Documents", "Epochs"], rows, (1, 2, 3, 4))]
    paragraphs = [f"Tokens of {code(folder)}: {splits}.", *(shares if rows else ())]
    return CardPart(sections={"Mixture": paragraphs}, task="text-generation")
