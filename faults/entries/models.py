"""Model files."""

from ..records import LIKELY, VAGUE, Fault, Sign
from ._shared import RAISED

_MODEL_READER = r"torch/serialization\.py|safetensors|in load_torch_file|gguf"
# Hugging Face gives one message for every failure to load, and prints the real one above it.
_SOUND_FILE = r"unsupported global|no module named|permissionerror|filenotfounderror|attributeerror"


FAULTS = (
    Fault(
        "model-file-corrupt",
        "error",
        "A model file is damaged or incomplete",
        "It cannot be loaded. The download was cut short, or saved a web page in place of the model.",
        "Download the file again, with the site's download button, and check that its size is the one that "
        "the site shows. It is the file chosen in the node that failed.",
        (
            Sign("error while deserializing header"),
            *(
                Sign(words, line=rf"\b{words}\b")
                for words in (
                    "headertoolarge",
                    "headertoosmall",
                    "metadataincompletebuffer",
                    "invalidheaderdeserialization",
                )
            ),
            Sign("the safetensors file is corrupt"),
            Sign("file not fully covered"),
            Sign("pytorchstreamreader failed", strength=LIKELY),
            Sign("invalid load key", strength=LIKELY),
            Sign("the file might be corrupted", line="unexpected eof"),
            Sign("invalid magic number; corrupt file"),
            Sign("gguf magic invalid"),
            Sign("unsupported operand 60", strength=LIKELY),  # the "<" that starts a web page
            Sign("invalid_protobuf", line="load model from"),
            Sign("corrupted model: one of"),
            Sign("ran out of input", frames=_MODEL_READER, strength=LIKELY),
            Sign("pickle data was truncated", frames=_MODEL_READER, strength=LIKELY),
            Sign("cannot reshape array of size", frames=r"gguf_reader\.py", strength=LIKELY),
            Sign("cannot reshape array of size", near=r"loadergguf|ggufreader|\.gguf\b", strength=VAGUE),
            Sign(
                "error: ",
                line=r"jsondecodeerror|buffer length|is invalid for input",
                frames=r"in load_safetensors\Z",
            ),
            Sign("the safetensors file is incomplete"),
            Sign(
                "safetensorerror",
                line=r"invalidheader|invalidoffset|tensorinvalidinfo|header too|invalid json|incomplete",
            ),
            Sign("failed finding central directory"),
            Sign("storage has wrong", line=r"wrong (?:byte )?size"),
            Sign("unsupported operand 118", strength=LIKELY),  # the "v" that starts a Git LFS pointer
            Sign("protobuf parsing failed", near="onnx"),
            Sign("error parsing message", near=r"onnx/__init__|onnx\.modelproto"),
            Sign("filename 'storages' not found"),
            Sign("consistency check failed: file should be of size"),
            Sign("sha256 checksum does not", line="model"),
            Sign("invalid magic", line="gguf"),
            Sign(
                " corrupt",
                line=rf"{RAISED}.{{0,200}}(?:model|checkpoint|safetensors|gguf)\b.{{0,200}} (?:is|be"
                rf"|appears|seems)(?: \w+ or)? corrupt",
                strength=VAGUE,
            ),
            *(
                Sign(words, frames=rf"(?:{_MODEL_READER}).*\Z", strength=LIKELY)
                for words in (
                    "eoferror",
                    "not a zip file",
                    "could not find mark",
                    "unpickling stack underflow",
                    "unpack requires a buffer",
                    "buffer is smaller than",
                )
            ),
            Sign(
                "[errno 22]", frames=r"torch/serialization\.py in __init__\Z", unless=": '", strength=LIKELY
            ),
            *(
                Sign(words, frames=r"safetensors/\w+\.py in load\w*\Z", strength=LIKELY)
                for words in (
                    "must be divisible by",
                    "is invalid for input of size",
                    "exceeds dimension size",
                )
            ),
            Sign(": safetensorerror", line=r"load.*: safetensorerror\s*$", strength=VAGUE),
            Sign(
                "unable to load weights from", line="checkpoint file", unless_near=_SOUND_FILE, strength=VAGUE
            ),
            Sign("cloned a repository without having git-lfs"),
            Sign("unsupported operand ", line=r"operand (?:0|10|123)\b", near="unpickl", strength=LIKELY),
            Sign("bad crc-32 for file", line=r"/data(?:/\d|\.pkl)"),
            Sign('hasrecord("version")', strength=LIKELY),
            Sign("could not parse modelproto"),
            Sign("model is corrupted or incomplete"),
            *(
                Sign(words, frames=r"(?:gguf_reader\.py|in load_torch_file).*\Z", strength=LIKELY)
                for words in (
                    "cannot mmap an empty file",
                    "mmap length is greater",
                    "is invalid for input of size",
                )
            ),
            Sign("out of bounds for axis 0 with size 0", frames=r"gguf_reader\.py.*\Z", strength=LIKELY),
            Sign("must be a multiple of element size", line="buffer length", strength=VAGUE),
            Sign(
                "is invalid for input of size",
                near=r"node type:\W{1,4}(?:(?:dual)?clip|vae|unet|checkpoint)loader",
                unless_near=r"state_dict|model_detection|in forward",
                strength=VAGUE,
            ),
        ),
        follows=("compile-cache-corrupt", "ram-exhausted", "vram-exhausted"),
    ),
)
