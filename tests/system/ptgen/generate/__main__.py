"""`python3 -m ptgen.generate SEED FOLDER [FLAW]` leaves that recording in a new FOLDER."""

import shlex
import sys
from pathlib import Path

from . import generate

folder = Path(sys.argv[2]).resolve()
folder.mkdir()
generated = generate(int(sys.argv[1]), folder, *sys.argv[3:])
print(generated.plan)
for arguments in generated.commands:
    print("script", shlex.join(arguments))
