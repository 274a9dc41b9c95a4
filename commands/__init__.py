"""One module per command. They import torch only when they run, and only if they need it."""
