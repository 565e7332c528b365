"""MODEL OUT: a SentencePiece BPE with byte fallback as a tokenizer.json, laid out as Llama 2's is."""

import sys

import sentencepiece
from tokenizers import Tokenizer, models, normalizers

model = sentencepiece.SentencePieceProcessor(sys.argv[1])
ids = {model.id_to_piece(id): id for id in range(len(model))}
# SentencePiece joins the two neighbours that make the earliest piece, wherever that piece is cut.
cuts = ((piece[:at], piece[at:]) for piece in ids for at in range(1, len(piece)))
merges = [(left, right) for left, right in cuts if left in ids and right in ids]
tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True))
tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
tokenizer.save(sys.argv[2])
