"""Give each student on a roster their own signs and noisy labels. See docs/assignment.md."""

import argparse
import hmac
import re
import secrets
from pathlib import Path

import numpy as np
import signs


def hand_out(roster: Path, folder: Path) -> None:
    """Work already handed out is left as it is, so that the roster can grow."""
    students = read_roster(roster)
    secret = read_secret(folder)
    for part in ("handouts", "keys"):
        (folder / part).mkdir(exist_ok=True)
    for student in students:
        handout, key = (folder / part / f"{student}.npz" for part in ("handouts", "keys"))
        if not (handout.exists() and key.exists()):
            write(student, secret, handout, key)
    print(f"Send each of the {len(students)} students their own file from {folder / 'handouts'}.")
    print(f"Keep the rest of {folder} private, and back it up: marking needs it.")


def read_roster(path: Path) -> list[str]:
    """A name becomes a file's name, so it must suit every system."""
    students = list(filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines())))
    if not students:
        raise ValueError(f"{path} is empty. Give one student a line.")
    seen = set()
    for student in students:
        if not re.fullmatch(r"\w[\w .@'’+-]{0,79}", student):
            raise ValueError(
                f"{student!r} in {path} can't name a file. Give one student a line, in at most 80 "
                "letters, digits, spaces and . @ ' + - _, starting with a letter or a digit."
            )
        if student.casefold() in seen:
            raise ValueError(f"{student!r} is twice in {path}. Tell them apart, as by a number.")
        seen.add(student.casefold())
    return students


def read_secret(folder: Path) -> str:
    """Made at random, since a student could try out guesses against their own handout."""
    if not (path := folder / "secret.txt").exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(secrets.token_hex(32), "utf-8")
    if len(secret := path.read_text("utf-8-sig").strip()) < 32:
        raise ValueError(f"{path} is short enough to guess. Delete it, and a new one is made.")
    return secret


def derive(secret: str, purpose: str, student: str) -> str:
    return hmac.digest(secret.encode(), f"{purpose}:{student}".encode(), "sha256").hex()


def write(student: str, secret: str, handout: Path, key: Path) -> None:
    drawn = signs.draw(int(derive(secret, "signs", student), 16))
    # The names say whose a file is, however it is renamed. The letter keeps a spreadsheet off them.
    code = f"s{derive(secret, 'code', student)[:10]}"
    samples = [f"{code}-{row:04}" for row in range(len(drawn.true))]
    np.savez_compressed(handout, sample=samples, image=drawn.images, label=drawn.given)
    np.savez_compressed(key, sample=samples, given=drawn.given, true=drawn.true)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roster", type=Path, help="a UTF-8 text file with one student a line")
    parser.add_argument("folder", type=Path, help="where the secret, keys and handouts go")
    try:
        hand_out(**vars(parser.parse_args()))
    except UnicodeDecodeError:
        parser.error("Save the roster as plain UTF-8 text, with one student a line.")
    except (OSError, ValueError) as error:
        parser.error(str(error))
