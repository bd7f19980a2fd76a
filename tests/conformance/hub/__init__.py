"""Downloads from a mock hub, and the cache as shared with huggingface_hub."""
