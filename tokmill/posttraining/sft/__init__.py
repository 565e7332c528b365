"""`sft`: token ids and loss masks for supervised fine-tuning."""
