"""The VAE guard: a trial in a child process, and a ladder of safer ways to run."""

STEPS = ("auto", "native", "library off", "float32", "tiles", "cpu")
METHODS = ("encode", "decode", "encode_tiled", "decode_tiled")
