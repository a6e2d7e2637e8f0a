"""Install into clean environments, from a wheel and from git, and run the main job in each.

The second is read-only, and so keeps its kernels in the user's cache. It takes several minutes,
since each installs every dependency and compiles every kernel. It tests what is committed.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
JOB = (
    "demo -o demo",
    "detect demo/symbols.partwise demo/sheet.png -o found.csv --report found.html",
    "evaluate demo/symbols.partwise demo/truth.json --report scores.html",
)
WITHOUT_EXTRAS = {
    f"{JOB[1]} --cluster 127.0.0.1:0": "cluster",
    f"{JOB[1]} --device cuda": "gpu",
    "net train demo/examples --recipe pacman -o symbols.net": "nn",
}


def check(source: str, folder: Path, read_only: bool) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    programs, work = folder / "venv" / "bin", folder / "work"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-q", source], check=True, env=environment)
    work.mkdir()
    if read_only:
        # Permissions do not bind the superuser, but no one can write inside a plain file.
        for cache in list(programs.parent.glob("lib/*/site-packages/partwise/**/__pycache__")):
            cache.rename(tempfile.mkdtemp(dir=folder))
            cache.touch()
        subprocess.run(["chmod", "-R", "a-w", programs.parent], check=True)
        environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(folder / "home"))

    def run(arguments: str) -> subprocess.CompletedProcess[str]:
        command = [programs / "partwise", *arguments.split()]
        return subprocess.run(command, cwd=work, env=environment, text=True, capture_output=True)

    for arguments in JOB:
        if (ran := run(arguments)).returncode:
            raise SystemExit(f"partwise {arguments} failed:\n{ran.stderr}")
    print(f"{source}: {ran.stdout.splitlines()[-1]}", flush=True)
    if read_only and not any((folder / "home").rglob("*.nbc")):
        raise SystemExit("the read-only install kept no kernels in the user's cache")
    for arguments, extra in WITHOUT_EXTRAS.items():
        if f"pip install 'partwise[{extra}]'" not in (ran := run(arguments)).stderr:
            raise SystemExit(f"partwise {arguments} does not name {extra}:\n{ran.stderr}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        url = f"git+{ROOT.as_uri()}"
        build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, url]
        subprocess.run(build, check=True)
        [wheel] = Path(scratch).glob("*.whl")
        check(str(wheel), Path(scratch, "wheel"), read_only=False)
        check(url, Path(scratch, "git"), read_only=True)


if __name__ == "__main__":
    main()
