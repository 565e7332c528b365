"""Conversations as the text that a chat template makes of them, with the spans that the assistant wrote."""
