"""ComfyUI's prompts as jobs: which one runs, what its nodes show, and its record."""
