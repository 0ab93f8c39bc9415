"""The starling command, which can also load plug-ins that are written in Python."""

import importlib.util
import signal
import sys
import traceback
from pathlib import Path

from . import _core, _declarations, _errors, _messages
from ._export import _generators
from ._running import warn_if_generators_were_used

_RUN_FAILED = 1
_before_the_runs: dict[str, bytes] = {}


def _load_plugin(path: str, catalog: _core.Catalog) -> str | None:
    """Gives the cause if it cannot."""
    file = Path(path).resolve()
    if not file.is_file():
        return "there is no such file"
    # As for a script, its neighbours can be imported.
    sys.path.insert(0, str(file.parent))
    name = f"starling_plugin_{file.stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    earlier = dict(_declarations.declared)
    try:
        spec.loader.exec_module(sys.modules.setdefault(name, importlib.util.module_from_spec(spec)))
        new = [each for key, each in _declarations.declared.items() if earlier.get(key) is not each]
        _messages.declare_all()
        for declaration in new:
            declaration.add_to(catalog)
    except Exception as error:
        traceback.print_exception(error)
        return f"cannot load this plugin: {type(error).__name__}: {error}"
    _before_the_runs.update(_generators.states())
    return None if new else "it has no @starling.strategy or @starling.aggregator"


def main() -> int:
    # Python's own handlers would wait until the engine returned.
    for each in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(each, signal.SIG_DFL)
    status = _core.main(sys.argv[1:], _load_plugin)
    if status == _RUN_FAILED:
        for error in _errors.raised.values():
            traceback.print_exception(error)
    if _before_the_runs:
        warn_if_generators_were_used(_before_the_runs)
    return status


if __name__ == "__main__":
    sys.exit(main())
