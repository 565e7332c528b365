"""Train a tiny model to score summaries on several axes at once.

tokmill train data/samples/text --out tok --vocab-size 1024
tokmill scores data/samples/summaries --tokenizer tok --out scored
python examples/train_summary_regressor.py scored tok
"""

import argparse

import torch
from torch.utils.data import DataLoader

import tokmill

BUCKETS = 4096  # ids share embeddings, so that any vocabulary fits


class Regressor(torch.nn.Module):
    def __init__(self, axes, width=32):
        super().__init__()
        self.embedding = torch.nn.Embedding(BUCKETS, width)
        self.head = torch.nn.Sequential(torch.nn.LayerNorm(width), torch.nn.Linear(width, axes))

    def forward(self, input_ids, attention_mask):
        mask = attention_mask.unsqueeze(-1)
        mean = (self.embedding(input_ids % BUCKETS) * mask).sum(1) / mask.sum(1)
        return self.head(mean).sigmoid()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="what `tokmill scores` wrote")
    parser.add_argument("tokenizer", help="the tokenizer that it used")
    parser.add_argument("--split", default="validation")
    parser.add_argument("--epochs", type=int, default=30)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    scores = tokmill.SummaryScores(arguments.folder, arguments.split)
    collator = tokmill.ScoreCollator(arguments.tokenizer, drop_token_type=True)
    batches = DataLoader(scores, 8, shuffle=True, collate_fn=collator, num_workers=2, persistent_workers=True)
    model = Regressor(len(scores.label2idx))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    print("axes:", *scores.label2idx)
    for epoch in range(1, arguments.epochs + 1):
        total = 0.0
        for batch in batches:
            labels = batch.pop("labels")
            loss = torch.nn.functional.l1_loss(model(**batch), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(labels)
        print(f"epoch {epoch}: loss {total / len(scores):.4f}")


if __name__ == "__main__":
    main()
