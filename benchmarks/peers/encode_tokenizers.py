"""Makes tokenizers of other people's kinds from the Polish corpus: CORPUS BYTE_LEVEL_TOKENIZER OUT."""

import json
import sys
from pathlib import Path

from polish_texts import batches
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

corpus, byte_level, out = map(Path, sys.argv[1:])
out.mkdir()

empty = Tokenizer.from_file(str(byte_level / "tokenizer.json"))
empty.normalizer = normalizers.Sequence([])
empty.save(str(out / "empty-normaliser.json"))

# The byte tokens are special only while it is trained, so that they get ids.
specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
trained = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
trained.pre_tokenizer = pre_tokenizers.Metaspace()
trainer = trainers.BpeTrainer(vocab_size=32_000, special_tokens=specials, limit_alphabet=500, show_progress=False)
trained.train_from_iterator(
    (line for text in next(batches(corpus / "wikipedia")) for line in text.split("\n")), trainer
)
document = json.loads(trained.to_str())
pieces = Tokenizer.from_str(json.dumps(document | {"added_tokens": document["added_tokens"][:3]}))

pieces.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
pieces.save(str(out / "mistral.json"))
pieces.pre_tokenizer = None
pieces.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
pieces.save(str(out / "llama2.json"))
