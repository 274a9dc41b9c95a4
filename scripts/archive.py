"""Pack the files that the Comfy Registry would get, and check them against its rules."""

import argparse
import re
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_BANNED = re.compile(r"(?<![\w.])(?:exec|eval)\(")


def files(root: Path) -> list[str]:
    """Those in git that .comfyignore does not name."""

    def listed(*options: str) -> set[str]:
        return set(
            subprocess.check_output(["git", "ls-files", "-z", *options], cwd=root, text=True).split("\0")
        )

    return sorted(listed() - listed("--cached", "--ignored", "--exclude-from=.comfyignore") - {""})


def faults(root: Path, names: list[str]) -> list[str]:
    code = (name for name in names if name.endswith((".py", ".js")))
    found = [f"{name} runs text as code" for name in code if _BANNED.search((root / name).read_text("utf-8"))]
    return found + ["requirements.txt would be installed into ComfyUI"] * ("requirements.txt" in names)


def fill_in(root: Path, repository: str, tag: str) -> list[str]:
    """The addresses depend on where the repository is hosted."""
    file = root / "pyproject.toml"
    text = file.read_text("utf-8")
    icon = f"https://raw.githubusercontent.com/{repository}/{tag}/docs/images/icon.svg"
    urls = f'[project.urls]\nRepository = "https://github.com/{repository}"\n\n'
    file.write_text(text.replace("[tool.comfy]\n", f'{urls}[tool.comfy]\nIcon = "{icon}"\n'), "utf-8")
    wrong = {
        "PublisherId in pyproject.toml is empty": 'PublisherId = ""' in text,
        f"the tag {tag} is not the version in pyproject.toml": f'version = "{tag[1:]}"' not in text,
    }
    return [said for said in wrong if wrong[said]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--release", nargs=2, metavar=("OWNER/NAME", "TAG"), help="also fill in pyproject.toml"
    )
    parser.add_argument("archive", type=Path)
    args, names = parser.parse_args(), files(ROOT)
    if found := faults(ROOT, names) + (fill_in(ROOT, *args.release) if args.release else []):
        sys.exit("\n".join(found))
    with zipfile.ZipFile(args.archive, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.write(ROOT / name, name)


if __name__ == "__main__":
    main()
