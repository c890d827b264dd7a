"""Code that a user names in a study, as `FILE.py:Name`, `package.module:Name` or an entry point.

Its files are read once, when the study is loaded. From then on it is imported from that copy, here
and on every worker, so the code that is fingerprinted is the code that runs.

Loading a study calls `begin`, and then `resolve` or `script_problem` for each name. Planning puts
`of_class` and the like into keys.

    sources        which files are the user's
    importing      the copy of those files, and importing a name from it
    fingerprints   what stands for the code in a key
    depends        the other files that the user declares, with `depends=`
    origins        which module and folder a problem or a method comes from
    released       the keys that earlier releases gave to such code
    parameters     a function's keyword arguments as settings
    script         a script's `train` and `score` as a problem and a method
    script_classes the subclasses of those, with the script's parameters as settings
    made           making such a subclass, which a worker can make again
    states         what its `train` returns, as tensors
    command        any other program as a problem and its methods
    readers        the scores that a program wrote while it ran a whole order
    items          the score of each test item, from a script or a command
    baselines      `individual` and `joint` for a script or a command
    added_metrics  a function as a further metric
"""

from trainables.interface import is_built_in
from trainables.user_code.depends import find_files, matches, of_files, pack, shown, unpack
from trainables.user_code.fingerprints import of_class, of_named, pins
from trainables.user_code.importing import (
    RUN_AS_COMMAND,
    Code,
    begin,
    begin_stage,
    current,
    imported,
    install,
    is_path,
    reference,
    registered,
    resolve,
    subclass,
)
from trainables.user_code.origins import folder_of, module_of
from trainables.user_code.released import History
from trainables.user_code.sources import OUR_PACKAGES, is_environment
