"""`python3 -m ptgen.generate SEED FOLDER` leaves that seed's recording in a new FOLDER."""

import shlex
import sys
from pathlib import Path

from . import generate

folder = Path(sys.argv[2]).resolve()
folder.mkdir()
generated = generate(int(sys.argv[1]), folder)
print(generated.plan)
for arguments in generated.commands:
    print("script", shlex.join(arguments))
