"""Rows in the shape of the `axis` data."""

from tests.support import ROOT

SAMPLES = ROOT / "data/samples/summaries"
BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"


def rating(summary="Flour is made.", post="The mill turns grain into flour.", article=None, **axes):
    return {"info": {"post": post, "article": article}, "summary": {"text": summary, "axes": axes or {"overall": 5}}}
