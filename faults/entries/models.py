"""Model files."""

from ..records import certain, error, likely, vague
from ._shared import NO_MEMORY, RAISED

_MODEL_READER = r"torch/serialization\.py|safetensors|in load_torch_file|gguf"
# Hugging Face gives one message for every failure to load, and prints the real one above it.
_SOUND_FILE = r"unsupported global|no module named|permissionerror|filenotfounderror|attributeerror"
_BAD_HEADER = ("headertoolarge", "headertoosmall", "metadataincompletebuffer", "invalidheaderdeserialization")

FAULTS = (
    error(
        "model-file-corrupt",
        "A model file is damaged or incomplete",
        "It cannot be loaded. The download was cut short, or saved a web page in place of the model.",
        "Download the file again, with the site's download button, and check that its size is the one that "
        "the site shows. It is the file chosen in the node that failed.",
        certain("error while deserializing header"),
        certain("the safetensors file is corrupt", "the safetensors file is incomplete"),
        certain(*_BAD_HEADER, line=rf"\b(?:{'|'.join(_BAD_HEADER)})\b"),
        likely("unsupported operand 60", "unsupported operand 118"),  # a web page, and a Git LFS pointer
        certain("file not fully covered"),
        likely("pytorchstreamreader failed", "invalid load key", 'hasrecord("version")'),
        certain("the file might be corrupted", line="unexpected eof"),
        certain("invalid magic number; corrupt file"),
        certain("gguf magic invalid"),
        certain("invalid_protobuf", line="load model from"),
        certain("corrupted model: one of"),
        likely("ran out of input", "pickle data was truncated", frames=_MODEL_READER),
        likely("cannot reshape array of size", frames=r"gguf_reader\.py"),
        vague("cannot reshape array of size", near=r"loadergguf|ggufreader|\.gguf\b"),
        certain(
            "error: ",
            line=r"jsondecodeerror|buffer length|is invalid for input",
            frames=r"in load_safetensors\Z",
        ),
        certain(
            "safetensorerror",
            line=r"invalidheader|invalidoffset|tensorinvalidinfo|header too|invalid json|incomplete",
        ),
        certain("failed finding central directory"),
        certain("storage has wrong", line=r"wrong (?:byte )?size"),
        certain("protobuf parsing failed", near="onnx"),
        certain("error parsing message", near=r"onnx/__init__|onnx\.modelproto"),
        certain("filename 'storages' not found"),
        certain("consistency check failed: file should be of size"),
        certain("sha256 checksum does not", line="model"),
        certain("invalid magic", line="gguf"),
        vague(
            " corrupt",
            line=rf"{RAISED}.{{0,200}}(?:model|checkpoint|safetensors|gguf)\b.{{0,200}} (?:is|be"
            rf"|appears|seems)(?: \w+ or)? corrupt",
        ),
        likely(
            "eoferror",
            "not a zip file",
            "could not find mark",
            "unpickling stack underflow",
            "unpack requires a buffer",
            "buffer is smaller than",
            frames=rf"(?:{_MODEL_READER}).*\Z",
        ),
        likely("[errno 22]", frames=r"torch/serialization\.py in __init__\Z", unless=": '"),
        likely(
            "must be divisible by",
            "is invalid for input of size",
            "exceeds dimension size",
            frames=r"safetensors/\w+\.py in load\w*\Z",
        ),
        vague(": safetensorerror", line=r"load.*: safetensorerror\s*$"),
        vague("unable to load weights from", line="checkpoint file", unless_near=_SOUND_FILE),
        certain("cloned a repository without having git-lfs"),
        likely("unsupported operand ", line=r"operand (?:0|10|123)\b", near="unpickl"),
        certain("bad crc-32 for file", line=r"/data(?:/\d|\.pkl)"),
        certain("could not parse modelproto"),
        certain("model is corrupted or incomplete"),
        likely(
            "cannot mmap an empty file",
            "mmap length is greater",
            "is invalid for input of size",
            frames=r"(?:gguf_reader\.py|in load_torch_file).*\Z",
        ),
        likely("out of bounds for axis 0 with size 0", frames=r"gguf_reader\.py.*\Z"),
        vague("must be a multiple of element size", line="buffer length"),
        vague(
            "is invalid for input of size",
            near=r"node type:\W{1,4}(?:(?:dual)?clip|vae|unet|checkpoint)loader",
            unless_near=r"state_dict|model_detection|in forward",
        ),
        follows=("compile-cache-corrupt", *NO_MEMORY),
    ),
)
