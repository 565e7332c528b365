"""Rows in the shapes of post-training datasets. Model-written."""

import pyarrow.parquet as pq

METHODS = ("SFT", "DPO", "GRPO", "KTO")


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


ASK, GOOD, POOR = user("What does a mill grind?"), assistant("Grain."), assistant("Water.")
TOOLS = [{"type": "function", "function": {"name": "weigh", "parameters": {"type": "object", "properties": {}}}}]
CALL = {
    "role": "assistant",
    "tool_calls": [
        {"type": "function", "function": {"name": "weigh", "arguments": {"day": "2020-01-02", "kg": 1 / 3}}}
    ],
}
WITH_TOOLS = [ASK, CALL, {"role": "tool", "content": "42"}, GOOD]
SHAREGPT = [{"from": "human", "value": "Who grinds?"}, {"from": "gpt", "value": "The miller."}]

# The specification's verdicts on the files of the `formats` corpus.
FORMATS = {
    "implicit_chosen_rejected.jsonl": "map ready map ready",
    "instruction_context_response.jsonl": "map no map no",
    "instruction_input_output.json": "map no map no",
    "kto_messages_label.json": "ready no map map",
    "openai_messages_tool_calls.jsonl": "ready no map no",
    "openai_messages_tool_results.jsonl": "ready no map no",
    "openai_preference_input_outputs.jsonl": "map map map map",
    "prompt_chosen_rejected.jsonl": "map ready map ready",
    "question_answer.jsonl": "map no map no",
    "sharegpt_conversations.json": "map no map no",
    "sharegpt_conversations_tools.json": "map no map no",
    "text_category.csv": "ready no no no",
}


def verdicts(report):
    found = (report["compatibility"][method] for method in METHODS)
    return " ".join("ready" if each["ready"] else "map" if each["can_map"] else "no" for each in found)


def written(folder, split="train"):
    return pq.read_table(folder / f"{split}.parquet").to_pylist()
