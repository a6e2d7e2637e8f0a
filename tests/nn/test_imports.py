"""PyTorch is an extra."""

import subprocess
import sys


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_importing_partwise_does_not_import_torch():
    assert python("import sys, partwise; print('torch' in sys.modules)").stdout == "False\n"


def test_a_missing_torch_names_the_extra():
    result = python("import sys; sys.modules['torch'] = None; import partwise.nn")
    assert "pip install 'partwise[nn]'" in result.stderr.splitlines()[-1]
