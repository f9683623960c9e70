"""``ntdlab new FOLDER``: a project with a method of its own, ready to run and to edit."""

import shutil
import sys
from pathlib import Path

TEMPLATE = Path(__file__).parent / "template"


def new_project(folder: Path) -> None:
    """Copy the example into ``folder``. If one of its files is there already, write nothing."""
    names = [file.relative_to(TEMPLATE) for file in sorted(TEMPLATE.rglob("*")) if file.is_file()]
    files = {
        folder / _installed_as(name): name for name in names if "__pycache__" not in name.parts
    }
    if taken := [str(file) for file in files if file.exists()]:
        raise ValueError(f"{', '.join(taken)} would be overwritten: choose another folder")
    for file, name in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / name, file)
    found = shutil.which("ntdlab")
    hint = "" if found else f" NTDLAB={Path(sys.executable).with_name('ntdlab')}"
    print(f"Wrote {folder}/. In it, `make{hint}` runs the example, which method.py defines.")


def _installed_as(name: Path) -> Path:
    """A real .gitignore in the template would act on ntdlab's own repository."""
    return name.with_name(".gitignore") if name.name == "gitignore" else name
